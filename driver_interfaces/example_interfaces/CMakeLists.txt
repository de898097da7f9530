project(example_interfaces)
driver_interfaces()
ament_package()
