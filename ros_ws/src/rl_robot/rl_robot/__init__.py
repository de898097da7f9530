"""Teach a Kinova arm a task from one demonstration."""
