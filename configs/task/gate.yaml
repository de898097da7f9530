name: gate
scene:
  _target_: rl_robot.sim.gate.Gate
goal: world
tolerance_m: 0.04
