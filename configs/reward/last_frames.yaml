_target_: rl_robot.rewards.last_frames.LastFrames
frames: 5
