"""Torch building blocks."""
