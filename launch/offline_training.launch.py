"""From a bag to a policy: `rl-robot import`, then `rl-robot offline`. Give `bag:=PATH`."""

from rl_robot.workflows.launching import describe_offline


def generate_launch_description():
    return describe_offline()
