_target_: rl_robot.policies.exploration.OrnsteinUhlenbeck
warm_up_episodes: 20
sigma: 2.0
std: 0.1
