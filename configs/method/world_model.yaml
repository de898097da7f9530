# @package _global_
method:
  _target_: rl_robot.workflows.world_model.WorldModelMethod
  size: auto  # small, or paper on a GPU; any of its numbers changes by +method.NAME=VALUE
  frozen: false  # with fork_from=RUN: keep its model as it is, and learn new skills
  resample: true
  milestones: [10000, 50000, 100000, 200000]
steps: 3000
eval:
  every_steps: 3000
steering:  # steps from the last command, along x, y and z and of the gripper
  guided: false
  limit: [0.02, 0.02, 0.02, 0.0, 0.0, 0.0, 0.25]
