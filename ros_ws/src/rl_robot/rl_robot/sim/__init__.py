"""The dm_control scenes and tasks."""

import os
import sys

# dm_control reads this as it is imported. EGL needs no display, and runs on a GPU or on Mesa.
os.environ.setdefault("MUJOCO_GL", "egl")
os.environ.setdefault("LP_NUM_THREADS", "0")  # Mesa's threads cost more than a frame this small
# torch's optimisers import Triton where it is installed, and its LLVM crashes if Mesa's came first.
sys.modules.setdefault("triton", None)  # type: ignore[arg-type]
