#!/bin/bash
# shellcheck source=/dev/null
set -e
source /opt/ros/jazzy/setup.bash
source /opt/rl_robot/.venv-ros/bin/activate
source /opt/rl_robot/ros_ws/install/local_setup.bash
exec "$@"
