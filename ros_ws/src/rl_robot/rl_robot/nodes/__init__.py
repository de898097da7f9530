"""Thin rclpy shells around the other packages."""
