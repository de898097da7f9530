source:
  _target_: rl_robot.vision.sources.open_teach.OpenTeachSource
  host: 127.0.0.1
  port: 10005
  depth_port: null
