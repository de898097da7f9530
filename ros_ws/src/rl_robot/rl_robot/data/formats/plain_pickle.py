"""Reads pickles of lists, dicts, numbers and numeric arrays, and runs none of their code."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.data.types import Array


class _Type:
    """In place of `numpy.dtype`, whose pickled state can make an array of raw pointers."""

    def __init__(self, code: str, *_: object) -> None:
        if code not in ("f4", "f8", "i4", "i8"):
            raise pickle.UnpicklingError(f"it holds an array of type {code}")
        self.code = code

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.code = {"<": "<", ">": ">"}[state[1]] + self.code


class _Numbers:
    """In place of an array or a NumPy scalar. `numpy.asarray` gives its values."""

    def __init__(self, *_: object) -> None:
        self._values = np.zeros(0)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, kind, fortran, content = state
        values = np.frombuffer(content, kind.code)
        self._values = values.reshape(shape, order="F" if fortran else "C")

    def __array__(self, dtype: Any = None, copy: object = None) -> Array:
        return np.array(self._values, dtype)

    def __float__(self) -> float:
        return float(self._values.item())


def _from_buffer(content: bytes, kind: _Type, shape: Any = (), order: str = "C") -> _Numbers:
    numbers = _Numbers()
    numbers.__setstate__((1, shape, kind, order == "F", content))
    return numbers


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        stand_ins = {
            "dtype": _Type,
            "ndarray": _Numbers,
            "_reconstruct": _Numbers,
            "_frombuffer": _from_buffer,
            "scalar": lambda kind, content: _from_buffer(content, kind),
        }
        if module.partition(".")[0] != "numpy" or name not in stand_ins:
            raise pickle.UnpicklingError(f"it would run {module}.{name}")
        return stand_ins[name]


def read_pickle(path: Path) -> Any:
    try:
        with path.open("rb") as file:
            return _Unpickler(file).load()
    except Exception as error:  # a damaged pickle fails in any way
        cause = getattr(error, "strerror", None) or error
        raise UserError(f"cannot read {path}: {cause}") from error
