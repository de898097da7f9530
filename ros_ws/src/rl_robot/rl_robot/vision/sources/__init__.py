"""Cameras that are not ROS topics, one file for each kind."""
