project(control_msgs)
driver_interfaces(sensor_msgs)
ament_package()
