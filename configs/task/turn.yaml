name: turn
scene:
  _target_: rl_robot.sim.tasks.Turn
tolerance_m: 0.03
tolerance_deg: 10
