"""How a benchmark ends."""

import json
from collections.abc import Callable
from pathlib import Path


def publish(result: object, out: Path | None, plot: Callable[[Path], None] | None = None) -> None:
    """Prints the result as JSON. With `out` it is saved too, with its plot beside it as PNG."""
    text = json.dumps(result, indent=1)
    print(text)
    if out:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.write_text(text + "\n")
        if plot:
            plot(out.with_suffix(".png"))
