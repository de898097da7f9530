# rl_robot on ROS 2 Jazzy, with the arm, camera and gamepad drivers. Build from the checkout's root.
FROM ros:jazzy-ros-base

SHELL ["/bin/bash", "-o", "pipefail", "-c"]

# ROS's archive keeps only the newest version of each package, so none can be pinned.
# kortex_bringup does not declare every controller that it loads.
# hadolint ignore=DL3008
RUN apt-get update && apt-get install -y --no-install-recommends \
        libegl-mesa0 \
        libegl1 \
        libgl1 \
        libgl1-mesa-dri \
        python3-dev \
        python3-venv \
        ros-jazzy-control-msgs \
        ros-jazzy-controller-manager-msgs \
        ros-jazzy-example-interfaces \
        ros-jazzy-joy \
        ros-jazzy-kortex-bringup \
        ros-jazzy-parallel-gripper-controller \
        ros-jazzy-picknik-reset-fault-controller \
        ros-jazzy-picknik-twist-controller \
        ros-jazzy-realsense2-camera \
    && rm -rf /var/lib/apt/lists/*

WORKDIR /opt/rl_robot
ENV PIP_NO_CACHE_DIR=1

# The dependencies get a layer of their own, so that a source edit does not fetch torch again.
ARG TORCH_INDEX=""
COPY pyproject.toml constraints.txt ./
COPY scripts/set_up.py scripts/
# hadolint ignore=SC1091
RUN . /opt/ros/jazzy/setup.bash \
    && python3 scripts/set_up.py .venv-ros --no-build --torch-index "$TORCH_INDEX"

COPY . .
# hadolint ignore=SC1091
RUN . /opt/ros/jazzy/setup.bash && make install

WORKDIR /data
ENTRYPOINT ["/opt/rl_robot/docker/entrypoint.sh"]
CMD ["rl-robot", "train"]
