_target_: rl_robot.learners.iql.ImplicitQ
lr: 3.0e-4
tau: 0.005
expectile: 0.7
temperature: 3.0
max_weight: 100.0
