import logging

from rl_robot.cli.display import Display


def test_a_log_gets_a_line_for_each_tenth_whatever_the_stride(capsys, monkeypatch):
    monkeypatch.setattr(logging, "getLogger", logging.Logger)  # Display takes the package's over
    display = Display()
    monkeypatch.undo()
    for done in range(100, 12345, 100):
        display.progress("steps", done, 12345, "")
    assert len(capsys.readouterr().err.splitlines()) == 10
