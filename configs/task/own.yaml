# A task that you demonstrate. In simulation, `path` may name an MJCF file to put on the table.
name: own
scene:
  _target_: rl_robot.sim.user_scene.UserScene
  path: ""
