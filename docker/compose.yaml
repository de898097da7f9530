name: rl_robot

x-common: &common
  image: rl_robot:jazzy
  pull_policy: build
  build:
    context: ..
    dockerfile: docker/Dockerfile
    args:
      TORCH_INDEX: ${TORCH_INDEX:-}
  init: true
  stdin_open: true
  tty: true
  # Time to stop the arm and finish the checkpoint.
  stop_signal: SIGINT
  stop_grace_period: 30s

services:
  sim:
    <<: *common
    command: [rl-robot, train]
    # Fast DDS passes frames through shared memory, and Docker's default is 64 MB.
    shm_size: 1gb
    volumes:
      - ../runs:/data/runs

  hardware:
    <<: *common
    # A shell, and only when named: nothing moves until the user types a command.
    profiles: [hardware]
    command: [bash]
    # Nodes that share a network expect to share memory too.
    network_mode: host
    ipc: host
    environment:
      - ROS_DOMAIN_ID
    volumes:
      - ../runs:/data/runs
      - /dev:/dev
      - /run/udev:/run/udev:ro
    device_cgroup_rules:
      - c 13:* rmw # gamepads
      - c 81:* rmw # video devices
      - c 189:* rmw # USB, for RealSense
    # The driver's 1 kHz loop asks for real-time priority and locked memory.
    cap_add: [SYS_NICE]
    ulimits:
      rtprio: 99
      memlock: -1
