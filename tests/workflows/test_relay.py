import sys
from unittest import mock

import pytest

from rl_robot.config.schema import RayConfig
from rl_robot.workflows.cluster import relay


def test_workers_that_die_as_they_start_are_not_replaced_for_ever(monkeypatch):
    ray, channel = mock.Mock(), mock.Mock()
    ray.exceptions.RayError = LookupError
    ray.get.side_effect = [None, LookupError("illegal instruction")] * relay.TRIES
    monkeypatch.setitem(sys.modules, "ray", ray)
    monkeypatch.setattr(relay, "time", mock.Mock())
    monkeypatch.setattr(relay, "os", mock.Mock(_exit=sys.exit))
    driver = relay.Relay(channel, RayConfig(), None)
    driver._kind = mock.Mock()
    with pytest.raises(SystemExit):
        driver._employ(evaluator=False)
    reason = "3 workers died as they started: illegal instruction"
    channel.send.assert_called_once_with(("failed", reason))
