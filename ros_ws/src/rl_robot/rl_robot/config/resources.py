"""Where the `configs`, `launch` and `sim` folders are: in the checkout, or installed."""

from functools import cache
from pathlib import Path


@cache
def _root() -> Path:
    for parent in Path(__file__).resolve().parents:
        for root in (parent / "share" / "rl_robot", parent):
            if (root / "configs" / "config.yaml").is_file() and (root / "sim").is_dir():
                return root
    raise FileNotFoundError("rl_robot is installed without share/rl_robot; install it again")


def resource(*parts: str) -> Path:
    """The path of a shipped file, such as `resource("sim", "gen3.xml")`."""
    return _root().joinpath(*parts)
