"""The optional dependencies, and how this install gets them."""

import shlex
import sys
from importlib.util import find_spec
from pathlib import Path

from rl_robot.config.errors import UserError


def require(extra: str, *modules: str) -> None:
    """Says how to install an extra, unless these top-level modules are there. Imports none."""
    for module in modules:
        if find_spec(module) is None:
            raise UserError(f"{module} is not installed; get the {extra} extra {_how(extra)}")


def _how(extra: str) -> str:
    parents = Path(__file__).resolve().parents
    checkout = next((path for path in parents if (path / "scripts/set_up.py").is_file()), None)
    if checkout and Path(sys.prefix, "stamp-dependencies").is_file():
        words = ["make", "-C", str(checkout), "install", f"EXTRAS={extra}", f"VENV={sys.prefix}"]
    else:
        words = [sys.executable, "-m", "pip", "install", f"{checkout or '.'}[{extra}]"]
    return f"{'' if checkout else 'in a checkout of rl_robot, '}with: {shlex.join(words)}"
