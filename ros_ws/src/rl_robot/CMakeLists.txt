# What both the wheel and colcon install.
cmake_minimum_required(VERSION 3.22)
project(rl_robot NONE)

find_package(ament_cmake REQUIRED)

# The real path, so that this folder may be a link in another workspace.
file(REAL_PATH "${PROJECT_SOURCE_DIR}" package_folder)
get_filename_component(checkout "${package_folder}/../../.." ABSOLUTE)

foreach(folder configs launch sim)
  if(IS_DIRECTORY "${checkout}/${folder}")
    install(DIRECTORY "${checkout}/${folder}" DESTINATION share/rl_robot
      PATTERN __pycache__ EXCLUDE PATTERN *.pyc EXCLUDE)
  endif()
endforeach()

if(SKBUILD)
  # A wheel cannot know where it will be installed.
  set(RL_ROBOT_PYTHON [[$(dirname "$(readlink -f "$0")")/../../bin/python3]])
  if(SKBUILD_STATE STREQUAL "editable")
    file(WRITE "${PROJECT_BINARY_DIR}/rl_robot.pth" "${package_folder}\n")
    install(FILES "${PROJECT_BINARY_DIR}/rl_robot.pth" DESTINATION "${SKBUILD_PLATLIB_DIR}")
  endif()
else()
  ament_python_install_package(rl_robot)
  set(RL_ROBOT_PYTHON "${Python3_EXECUTABLE}" CACHE FILEPATH "The Python that runs the nodes")
endif()
configure_file(rl-robot.in rl-robot @ONLY USE_SOURCE_PERMISSIONS)
install(PROGRAMS "${PROJECT_BINARY_DIR}/rl-robot" DESTINATION lib/rl_robot)
if(NOT SKBUILD)
  install(PROGRAMS "${PROJECT_BINARY_DIR}/rl-robot" DESTINATION bin)
endif()

ament_package()
