# @package _global_
task:
  name: hidden_pick
  scene:
    _target_: rl_robot.sim.covered.CoveredPick
  tolerance_m: 0.04
# The cube starts further afield than the open fingers reach, so no one path suits every start.
sim:
  placement_m: 0.05
# An agent that saw its own tool could move it to the cube, and use that as its memory.
steering:
  sees_tool: false
  limit: [0.08, 0.08, 0.0, 0.0, 0.0, 0.0, 0.0]
