import itertools
import os
import subprocess
import sys

from rl_robot.data.seeds import derive_seed, generator


def test_seed_stream_and_index_each_change_the_result_which_fits_an_int64():
    keys = list(itertools.product(range(5), ("scene", "noise", ""), range(50)))
    seeds = {derive_seed(*key) for key in keys}
    assert len(seeds) == len(keys)
    assert all(0 <= seed < 2**63 for seed in seeds)


def test_another_process_draws_the_same():
    code = "from rl_robot.data.seeds import generator; print(generator(3, 'scene', 7).random())"
    environment = {**os.environ, "PYTHONHASHSEED": "random"}
    drawn = subprocess.check_output([sys.executable, "-c", code], env=environment)
    assert float(drawn) == generator(3, "scene", 7).random()
