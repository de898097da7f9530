# @package _global_
base:
  _target_: rl_robot.policies.nearest.Nearest
  features: image
  retarget: true
camera:
  encoder:
    _target_: rl_robot.nets.encoders.ResNet18
