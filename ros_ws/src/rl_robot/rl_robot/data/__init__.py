"""The shared types, episode files and samplers."""
