name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  # Optional: a repository variable that names an index of CPU builds.
  TORCH_INDEX: ${{ vars.TORCH_INDEX }}

jobs:
  wheels:
    name: ROS 2 from PyPI, Python ${{ matrix.python }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        python: ["3.11", "3.12"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: .ci/run
      - run: make test-long

  jazzy:
    name: ROS 2 Jazzy, with the launch tests
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    container:
      image: ros:jazzy-ros-base
      options: --init --shm-size 1g
    steps:
      - uses: actions/checkout@v4
      - shell: bash
        run: |
          # shellcheck source=/dev/null
          source /opt/ros/jazzy/setup.bash
          # The launch tests skip without this, so fail here instead.
          python3 -c "import launch_ros"
          make test
