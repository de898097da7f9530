# @package _global_
learner:
  _target_: benchmarks.peers.sac.Sac
  hidden: 64
  warm_up_episodes: 10
  updates_per_step: 1
  # The rest are Stable-Baselines3's own arguments.
  learning_rate: 1.0e-3
  ent_coef: "0.001"
  n_steps: 5
  batch_size: 128
  tau: 0.005
  gamma: 0.99
# White noise of unit variance, which the actor scales by its own standard deviation.
explorer:
  std: 1.0
  correlation_episodes: 1.0e-9
