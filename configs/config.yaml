# The choice in each group, and the devices' layouts. Other defaults are in rl_robot.config.schema.
defaults:
  - task: pick
  - robot: sim
  - camera: ros
  - base: replay
  - reward: object_ot
  - explorer: persistent
  - learner: actor_critic
  - method: null
  - _self_

# Numbers are places in a sensor_msgs/Joy message, and -1 is none.
teleop:
  devices:
    gamepad:  # in game_controller_node's order
      joy_topic: joy
      deadman: 9
      stop: 1
      open: 3
      close: 2
      dead_zone: 0.1
      axes: {x: 1, y: 0, z: 3, roll: -1, pitch: -1, yaw: 2}
      invert: []
      decisions: {confirm: 0, finish: 0, success: 11, failure: 12, redo: 13, discard: 13,
                  accept: 14, pause: 6, quit: 5}
    spacemouse:
      joy_topic: spacenav/joy
      deadman: 0
      stop: -1
      open: 1
      close: 1
      dead_zone: 0.1
      axes: {x: 0, y: 1, z: 2, roll: 3, pitch: 4, yaw: 5}
      invert: []
