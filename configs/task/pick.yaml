name: pick
scene:
  _target_: rl_robot.sim.tasks.Pick
tolerance_m: 0.04
