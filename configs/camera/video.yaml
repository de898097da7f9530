source:
  _target_: rl_robot.vision.sources.video_file.VideoFileSource
  path: ""
  loop: true
