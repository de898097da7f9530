_target_: rl_robot.policies.replay.Replay
retarget: true
