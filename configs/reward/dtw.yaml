_target_: rl_robot.rewards.dtw.TimeWarp
