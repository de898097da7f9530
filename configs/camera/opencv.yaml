# A device's number or path, or an RTSP URL.
source:
  _target_: rl_robot.vision.sources.opencv.OpenCVSource
  address: 0
