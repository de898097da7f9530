"""Files as other tools write them, and an import in this process."""

import numpy as np

from rl_robot.data.dataset import Dataset
from rl_robot.workflows.importing import import_sources

ONE_HOTS = {
    "Box": 45,
    "Dumbbell": 46,
    "Plate": 47,
    "Hollowbox": 48,
    "IIWA": 49,
    "Jaco": 50,
    "Panda": 51,
    "Kinova3": 52,
    "None": 53,
    "ObjectWall": 54,
    "ObjectDoor": 55,
    "GoalWall": 56,
    "PickPlace": 57,
    "Push": 58,
    "Shelf": 59,
    "Trashcan": 60,
}


def quiet(*_):
    pass


def imported(sources, to, *words):
    sources = sources if isinstance(sources, list) else [sources]
    return import_sources(sources, to, words, quiet), list(Dataset(to))


def contents(root):
    """Every name under a folder, hidden ones too, with each file's bytes."""
    return {path: path.is_file() and path.read_bytes() for path in root.rglob("*")}


def exorl(path, seed=0, steps=5, width=4, **changes):
    rng = np.random.default_rng(seed)
    shapes = {"observation": width, "action": 2, "reward": 1}
    arrays = {key: rng.random((steps + 1, n), np.float32) for key, n in shapes.items()}
    arrays["action"][0] = arrays["reward"][0] = 0
    arrays |= {"discount": np.ones((steps + 1, 1), np.float32), **changes}
    arrays = {key: array for key, array in arrays.items() if array is not None}
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(path, **arrays)
    return arrays


def d4rl(path, lengths, terminal, seed=0, task="", options=None, **changes):
    """Episodes of so many rows, each ended by a terminal or else by a time-out."""
    import h5py

    rng, rows, ends = np.random.default_rng(seed), sum(lengths), np.cumsum(lengths) - 1
    arrays = {
        "observations": rng.random((rows, 93 if task else 3), np.float32),
        "actions": rng.normal(0, 2, (rows, 2)).astype(np.float32),
        "rewards": rng.random(rows, np.float32),
        "terminals": np.isin(np.arange(rows), ends[np.array(terminal, bool)]),
        "timeouts": np.isin(np.arange(rows), ends[~np.array(terminal, bool)]),
    }
    if task:
        arrays["observations"][:, 45:61] = 0
        arrays["observations"][:, [ONE_HOTS[name] for name in task.split("_")]] = 1
    arrays = {key: array for key, array in (arrays | changes).items() if array is not None}
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        for key, array in arrays.items():
            file.create_dataset(key, data=array, **options or {})
    return arrays
