_target_: rl_robot.rewards.transport.OptimalTransport
end_share: 0.1
time_weight: 1.0
