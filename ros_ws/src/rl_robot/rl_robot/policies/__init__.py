"""Everything that acts, and the bundle that stores it."""
