"""Runs `rl-robot` as a user would."""

import json
import subprocess
import sys
from typing import Any


def rl_robot(*arguments: object) -> dict[str, Any]:
    """Shows the command, and returns its JSON."""
    words = [str(argument) for argument in arguments]
    print("rl-robot", *words, file=sys.stderr)
    command = [sys.executable, "-m", "rl_robot", *words, "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout)
