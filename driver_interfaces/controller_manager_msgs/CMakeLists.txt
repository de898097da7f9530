project(controller_manager_msgs)
driver_interfaces(builtin_interfaces)
ament_package()
