# @package _global_
method:
  _target_: rl_robot.workflows.pretraining.adapt.Adapt
  size: auto  # that of fork_from; without one, small, or paper on a GPU
  warm_up: 400  # actions by random skills, from which only the model learns
  update_every: 3  # actions
  episodes: 1  # played at a time
steps: 20000
eval:
  every_steps: 2000
steering:  # as method=world_model has it
  guided: false
  limit: [0.02, 0.02, 0.02, 0.0, 0.0, 0.0, 0.25]
