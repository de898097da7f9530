# ros2_control settings for Kinova's driver on ROS 2 Jazzy. docs/hardware.md gives the reasons.
controller_manager:
  ros__parameters:
    update_rate: 1000
    joint_state_broadcaster: {type: joint_state_broadcaster/JointStateBroadcaster}
    joint_trajectory_controller: {type: joint_trajectory_controller/JointTrajectoryController}
    robotiq_gripper_controller:
      type: parallel_gripper_action_controller/GripperActionController
    fault_controller: {type: picknik_reset_fault_controller/PicknikResetFaultController}
    twist_controller: {type: picknik_twist_controller/PicknikTwistController}

joint_trajectory_controller:
  ros__parameters:
    joints: [joint_1, joint_2, joint_3, joint_4, joint_5, joint_6, joint_7]
    command_interfaces: [position]
    state_interfaces: [position, velocity]
    allow_partial_joints_goal: false
    allow_nonzero_velocity_at_trajectory_end: false
    set_last_command_interface_value_as_state_on_activation: false
    gains:  # read on Humble; Jazzy takes the same from the URDF
      joint_1: {angle_wraparound: true}
      joint_3: {angle_wraparound: true}
      joint_5: {angle_wraparound: true}
      joint_7: {angle_wraparound: true}

robotiq_gripper_controller:
  ros__parameters:
    joint: robotiq_85_left_knuckle_joint
    allow_stalling: true

# Kinova's launch file loads this one, inactive. Nothing here activates it.
twist_controller:
  ros__parameters:
    joint: tcp
    interface_names:
      [twist.linear.x, twist.linear.y, twist.linear.z, twist.angular.x, twist.angular.y, twist.angular.z]
