# @package _global_
env: velocity_bot
task:
  name: velocity_bot
  scene:
    _target_: rl_robot.sim.point_bot.VelocityBot
