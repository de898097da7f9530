# @package _global_
method:
  _target_: rl_robot.workflows.safe_planning.SafeMpc
  lr: 5.0e-3
  initial_steps: 4000
  round_steps: 500
  round_episodes: 10
  forget_every: 25
  goal_reward: null
  members: 5
  horizon: 5
  candidates: 200
  iterations: 3
  max_risk: 0.2
  margin: 3.0
  safe_set: 0.8
  checks: true
steps: 5000
offline:
  hidden: [64, 64]
  batch_size: 128
steering:  # wide enough for a residual on a retargeted demonstration
  limit: [0.1, 0.1, 0.03, 0.0, 0.0, 0.5, 0.0]
