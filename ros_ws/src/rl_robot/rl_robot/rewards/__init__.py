"""Rewards that compare the object's track with the demonstration's."""

import os

# POT would import every array library that it finds, at seconds and hundreds of MB each.
for _backend in ("PYTORCH", "JAX", "CUPY", "TENSORFLOW"):
    os.environ.setdefault(f"POT_BACKEND_DISABLE_{_backend}", "1")
