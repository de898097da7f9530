"""One control step and an episode's life cycle, free of any transport."""
