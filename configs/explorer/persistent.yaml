_target_: rl_robot.policies.exploration.PersistentNoise
std: 0.15
correlation_episodes: 1.0
