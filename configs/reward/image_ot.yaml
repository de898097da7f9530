# @package _global_
reward:
  _target_: rl_robot.rewards.image_transport.ImageTransport
  end_share: 0.1
  time_weight: 1.0
camera:
  encoder:
    _target_: rl_robot.nets.encoders.ResNet18
