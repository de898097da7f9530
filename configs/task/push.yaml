name: push
scene:
  _target_: rl_robot.sim.tasks.Push
tolerance_m: 0.025
