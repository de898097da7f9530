"""Typed settings that hold every default, and their composition and checks."""
