"""Imports a CompoSuite-shaped file, and a tenth of it, beside h5py loading the whole file.

Usage: python -m benchmarks.hdf5_import [--rows 1000000]
"""

import argparse
import json
import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

WRITE = """
import h5py, numpy as np, sys
rows, rng = int(sys.argv[2]), np.random.default_rng(0)
observations = rng.random((rows, 93), np.float32)
observations[:, 45:61] = np.tile([1, 0, 0, 0], 4)
arrays = {"observations": observations, "actions": rng.random((rows, 8), np.float32)}
arrays |= {"rewards": rng.random(rows, np.float32), "terminals": np.zeros(rows, bool)}
arrays["timeouts"] = np.arange(rows) % 500 == 499
with h5py.File(sys.argv[1], "w") as file:
    for key, array in arrays.items():
        file.create_dataset(key, data=array, compression="gzip", compression_opts=1)
"""
LOAD = "import h5py, sys; arrays = [column[:] for column in h5py.File(sys.argv[1]).values()]"


def measure(*words: object) -> dict[str, float]:
    """Of a child process. This one stays small, since a child inherits its peak memory."""
    start, quiet = time.monotonic(), [(os.POSIX_SPAWN_DUP2, 2, 1)]
    command = [sys.executable, *map(str, words)]
    child = os.posix_spawn(sys.executable, command, os.environ, file_actions=quiet)
    _, status, usage = os.wait4(child, 0)
    if status:
        sys.exit("a step failed")
    return {
        "wall_s": round(time.monotonic() - start, 2),
        "cpu_s": round(usage.ru_utime + usage.ru_stime, 2),
        "peak_mb": usage.ru_maxrss >> 10,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    most, results = parser.parse_args().rows, {}
    for rows in (most // 10, most):
        with TemporaryDirectory() as folder:
            path = Path(folder, "data.hdf5")
            measure("-c", WRITE, path, rows)
            command = ("-m", "rl_robot", "import", path, "--to", Path(folder, "out"))
            results[rows] = {
                "import": measure(*command),
                "import_again": measure(*command),
                "h5py_whole": measure("-c", LOAD, path),
            }
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
