_target_: rl_robot.rewards.distance.Distance
