# A sensor_msgs/Image topic, or a CompressedImage one if its name ends in /compressed.
source:
  topic: camera/camera/color/image_raw
  depth_topic: null
