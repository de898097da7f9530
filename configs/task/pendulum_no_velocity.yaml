# @package _global_
env: pendulum_no_velocity
task:
  name: pendulum_no_velocity
  scene:
    _target_: rl_robot.sim.recall.PendulumNoVelocity
