name: place
scene:
  _target_: rl_robot.sim.tasks.Place
goal: world
tolerance_m: 0.035
