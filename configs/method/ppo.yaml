# @package _global_
# What null stands for differs between the arm and an environment: see docs/memory.md.
steps: 100000
eval:
  every_steps: 10000
  episodes: 16
method:
  _target_: rl_robot.workflows.pretraining.ppo.Proximal
  window: null
  width: 64
  layers: 1
  heads: 4
  depth: 8
  batch_steps: null
  minibatch: 256
  epochs: 10
  lr: 1.0e-3
  decay: true
  discount: null
  gae_lambda: null
  clip: 0.2
  max_kl: 0.05
  entropy: 0.0
  std: null
  correlation: null
