"""`python -m rl_robot`."""

from rl_robot.cli.main import main

main()
