"""The verbs, in this process."""

import argparse

from rl_robot.cli import verbs


class Silent:
    def progress(self, *_):
        pass


def rl_robot(*arguments):
    parser = argparse.ArgumentParser()
    verbs.declare(parser)
    options = parser.parse_args([str(argument) for argument in arguments])
    return options.verb(options, Silent())[0]
