import json

import numpy as np
import pytest
import safetensors.numpy

from rl_robot.config.errors import UserError
from rl_robot.data.stepping import Spaces
from rl_robot.policies.agent import HEADER, load_agent
from rl_robot.policies.skilled import Skilled


def weights(scale=1.0, **settings):
    agent = Skilled(Spaces((2,), -np.ones(2), np.ones(2)), 3, 0, 4, 0, 0.1)
    arrays = safetensors.numpy.load(agent.to_weights())
    header = json.loads(arrays[HEADER].tobytes())
    header["settings"] |= settings
    arrays[HEADER] = np.frombuffer(json.dumps(header).encode(), np.uint8)
    return safetensors.numpy.save(arrays | {"scale": scale * arrays["scale"]})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"hidden": 5000}, "too few for its sizes"),
        ({"skills": 5000}, "too few for its sizes"),
        ({"noise": float("nan")}, "Out of range"),
        ({"scale": 0.0}, "scales"),
    ],
)
def test_a_file_that_would_fill_the_memory_or_act_by_nans_is_refused(change, cause):
    assert load_agent(weights()).skills == 3
    with pytest.raises(UserError, match=cause):
        load_agent(weights(**change))
