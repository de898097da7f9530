"""A policy on disk: `policy.json` and `policy.safetensors`. Opening one runs none of its code."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import safetensors.numpy

from rl_robot.config.compose import compose_unmoving
from rl_robot.config.errors import UserError
from rl_robot.config.meaning import meaning
from rl_robot.config.schema import Config
from rl_robot.data.episode import BASE_POLICY
from rl_robot.data.files import write_atomically
from rl_robot.data.types import Array

if TYPE_CHECKING:  # it would load SciPy and OpenCV before a mistake is answered
    from rl_robot.data.demonstration import Demonstration

FORMAT = 1
SETTINGS, TENSORS = "policy.json", "policy.safetensors"


@dataclass(frozen=True)
class Bundle:
    settings: dict[str, Any]
    demo: Mapping[str, Array]
    """Empty for a policy that is not the arm's."""
    weights: bytes
    """The residual's, or those of a network that acts alone, as safetensors."""
    notes: Mapping[str, Any]
    """What changes with the weights, so it is stored in their file: the episode, the score."""

    def save(self, folder: Path) -> None:
        content = safetensors.numpy.save(self._tensors(), {"notes": json.dumps(self.notes)})
        write_atomically(folder / TENSORS, content)
        header = json.dumps({"format": FORMAT, "settings": self.settings}, indent=1).encode()
        path = folder / SETTINGS  # written last: it marks the bundle as whole
        if not path.is_file() or path.read_bytes() != header:
            write_atomically(path, header)

    @classmethod
    def load(cls, folder: Path) -> "Bundle":
        with _reading(folder / SETTINGS) as path:
            header = json.loads(path.read_bytes())
            if header["format"] != FORMAT:
                raise ValueError(
                    f"it has format {header['format']}, and this release reads {FORMAT}"
                )
            settings = {**header["settings"]}
        with _reading(folder / TENSORS) as path, safetensors.safe_open(path, "numpy") as file:
            notes = {**json.loads(file.metadata()["notes"])}
            tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
            return cls._from_tensors(settings, tensors, notes)

    def check_for_arm(self, folder: Path) -> None:
        if not self.demo:
            made_for = self.settings.get("env") or "data that is not an arm's"
            raise UserError(f"{folder} is a policy for {made_for}, so it cannot move the arm")
        real = self.settings.get("robot", {}).get("driver", "sim") != "sim"
        if real and self.notes.get("adapted") is False:
            raise UserError(f"{folder} picks its skills at random, so it cannot move a real arm")

    def pack(self) -> Array:
        """All that it acts by, as one array of bytes, which another run can carry."""
        settings = np.frombuffer(json.dumps(self.settings, sort_keys=True).encode(), np.uint8)
        content = safetensors.numpy.save({**self._tensors(), "settings": settings})
        return np.frombuffer(content, np.uint8)

    @classmethod
    def unpack(cls, packed: Array) -> "Bundle":
        with _reading(Path("that this run carries")):
            tensors = safetensors.numpy.load(packed.tobytes())
            return cls._from_tensors({**json.loads(tensors.pop("settings").tobytes())}, tensors, {})

    @property
    def digest(self) -> str:
        return f"sha256-{hashlib.sha256(self.pack().data).hexdigest()[:16]}"

    def _tensors(self) -> dict[str, Array]:
        tensors = {f"demo/{key}": np.ascontiguousarray(value) for key, value in self.demo.items()}
        return tensors | {f"actor/{k}": v for k, v in safetensors.numpy.load(self.weights).items()}

    @classmethod
    def _from_tensors(
        cls, settings: dict[str, Any], tensors: Mapping[str, Array], notes: Mapping[str, Any]
    ) -> "Bundle":
        parts: dict[str, dict[str, Array]] = {"demo": {}, "actor": {}}
        for key, tensor in tensors.items():
            part, _, name = key.partition("/")
            parts[part][name] = tensor
        return cls(settings, parts["demo"], safetensors.numpy.save(parts["actor"]), notes)


def acting_parts(bundle: Bundle) -> tuple[Config, "Demonstration"]:
    """What a base acts by. Its reward, learner and scene are never built, so may be anyone's."""
    from rl_robot.data.demonstration import Demonstration

    config = compose_unmoving([], meaning(bundle.settings, ("reward", "learner", "task.scene")))
    return config, Demonstration(bundle.demo, config)


def played(demo: "Demonstration") -> "Demonstration":
    """The demonstration whose path the arm follows: with `base=RUN`, that run's."""
    if BASE_POLICY not in demo.source:
        return demo
    return played(acting_parts(Bundle.unpack(demo.source[BASE_POLICY]))[1])


@contextmanager
def _reading(path: Path) -> Iterator[Path]:
    try:
        yield path
    except (KeyError, TypeError) as error:
        raise UserError(f"cannot read the policy {path}: it is not an rl_robot policy") from error
    except (OSError, ValueError, RecursionError, safetensors.SafetensorError) as error:
        cause = getattr(error, "strerror", None) or error
        raise UserError(f"cannot read the policy {path}: {cause}") from error
