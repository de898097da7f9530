"""Frame sources, videos and object tracking."""
