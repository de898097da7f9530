"""The graph of `rl-robot train`. Launch arguments are its overrides, written `key:=value`."""

from rl_robot.workflows.launching import describe


def generate_launch_description():
    return describe("train")
