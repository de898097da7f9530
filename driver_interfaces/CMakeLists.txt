# The interfaces of Kinova's driver that PyPI lacks, field for field as in ROS 2 Jazzy.
# Only the wheel builds them: in a ROS workspace they would shadow the full packages.

macro(driver_interfaces)
  file(GLOB interfaces RELATIVE "${PROJECT_SOURCE_DIR}" CONFIGURE_DEPENDS
    msg/*.msg srv/*.srv action/*.action)
  rosidl_generate_interfaces(${PROJECT_NAME} ${interfaces} DEPENDENCIES ${ARGN})
endmacro()

add_subdirectory(control_msgs)
add_subdirectory(controller_manager_msgs)
add_subdirectory(example_interfaces)
