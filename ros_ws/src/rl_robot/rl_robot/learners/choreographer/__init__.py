"""Choreographer: a world model, skills found in its imagination, and their adaptation."""
