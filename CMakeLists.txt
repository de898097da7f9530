# The wheel: ros_ws/src and the driver's interfaces, built against ROS 2 from PyPI.
# With a ROS 2 install, run colcon in ros_ws instead.
cmake_minimum_required(VERSION 3.22)
project(rl_robot_wheel C CXX)

if(NOT SKBUILD)
  message(FATAL_ERROR "This file is for `pip install .`. With ROS 2, run colcon in ros_ws.")
endif()

# The ROS wheels make the build environment an ament prefix.
set(Python3_EXECUTABLE "${Python_EXECUTABLE}")
execute_process(
  COMMAND "${Python3_EXECUTABLE}" -c
    "import ament_package, pathlib; print(pathlib.Path(ament_package.__file__).parents[4])"
  OUTPUT_VARIABLE ros_prefix OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
list(PREPEND CMAKE_PREFIX_PATH "${ros_prefix}")
set(ENV{AMENT_PREFIX_PATH} "${ros_prefix}")
set(BUILD_TESTING OFF CACHE BOOL "")
set(PYTHON_INSTALL_DIR "${SKBUILD_PLATLIB_DIR}")

find_package(ament_cmake REQUIRED)
find_package(rosidl_default_generators REQUIRED)
find_package(action_msgs REQUIRED)
find_package(sensor_msgs REQUIRED)
include(ros_ws/src/rl_msgs/drop_missing_includes.cmake)

# rclpy uses the C type support alone, and the C++ one would be most of the build.
list(FILTER AMENT_EXTENSIONS_rosidl_generate_idl_interfaces EXCLUDE REGEX "^[a-z_]+_cpp:")

add_subdirectory(driver_interfaces)
add_subdirectory(ros_ws/src/rl_msgs)
add_subdirectory(ros_ws/src/rl_robot)
