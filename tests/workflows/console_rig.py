"""The console's real server, with a run behind it that only notes what it is asked."""

import json
import math
from dataclasses import replace

from rl_robot.config.compose import compose
from rl_robot.workflows.console import desk
from rl_robot.workflows.console.server import Server
from rl_robot.workflows.job import Job

TOKEN = "0123456789abcdef"
QUIET = {"task": "pick", "phase": "training 3/9", "question": "", "reason": "", "paused": False}


class Rig:
    def __init__(self, folder, monkeypatch, verb="train"):
        monkeypatch.setattr(desk, "SILENT_S", 1e9)
        self.job = Job(verb, replace(compose([]), run_dir=str(folder)))
        self.stops, self.decisions, self.hands, self.arm_answers = 0, [], [], True
        self.desk = desk.Desk(self.job, self)
        self.desk.arm.set("")
        self.ask()
        self.server = Server(self.desk, TOKEN, 0)
        self.url = f"http://127.0.0.1:{self.server.port}/{TOKEN}/"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.server.close()

    def ask(self, *choices, **status):
        self.desk.status.set({**QUIET, "choices": choices, "place_at": [], **status})

    def log(self, kind, episode, success):
        row = {"kind": kind, "episode": episode, "success": success, "robot_seconds": 5 * episode}
        with self.job.folder.metrics.open("a") as file:
            print(json.dumps({**row, "return": math.log(episode)}), file=file)

    def stop(self):
        self.stops += 1
        return self.arm_answers

    def decide(self, name, region):
        self.decisions.append((name, region))
        return name in self.desk.status.last["choices"], name

    def drive(self, hand):
        self.hands.append(hand)

    def drivable(self):
        return True
