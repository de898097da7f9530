"""Kinova kinematics and the safety envelope."""
