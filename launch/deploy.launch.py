"""The graph of `rl-robot run`. Give `path:=RUN`, and any overrides as `key:=value`."""

from rl_robot.workflows.launching import describe


def generate_launch_description():
    return describe("run")
