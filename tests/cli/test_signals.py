import subprocess
import sys

PROGRAM = """
import signal, time
from rl_robot.cli import main

class Finalised:
    def __del__(self):
        signal.raise_signal(signal.SIGTERM)

def run(*_):
    Finalised()
    time.sleep(30)
    return 0

main._run = run
main.main()
"""


def test_a_signal_that_lands_in_a_finaliser_still_ends_the_command():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True)
    assert done.returncode == 143
    assert done.stderr.splitlines() == ["stopped"]
