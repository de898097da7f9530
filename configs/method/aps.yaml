# @package _global_
steps: 120000
eval:
  every_steps: 40000
method:
  _target_: rl_robot.workflows.pretraining.skills.Aps
  skills: 16
  hold_steps: 50
  hidden: 64
  noise: 0.3
  scattered: 0.5
  round_steps: 1600
  steps_per_update: 16
  batch_size: 256
  capacity: 60000
  n_step: 3
  discount: 0.98
  lr: 1.0e-3
  tau: 0.04
  directions: 10
