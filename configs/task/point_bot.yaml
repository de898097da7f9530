# @package _global_
env: point_bot
task:
  name: point_bot
  scene:
    _target_: rl_robot.sim.point_bot.PointBot
