_target_: rl_robot.learners.bc.BehaviourCloning
lr: 1.0e-3
