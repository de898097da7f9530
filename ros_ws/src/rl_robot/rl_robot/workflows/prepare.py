"""From a command's words to a checked `Job`, with its folder set up. No node runs yet.

MuJoCo and torch load only once the words have passed, so that a mistake is answered at once.
"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from rl_robot.config.compose import compose, to_yaml
from rl_robot.config.errors import UserError
from rl_robot.config.meaning import ENVIRONMENT, FREE, check_same_meaning, meaning
from rl_robot.config.reading import Settings, read_settings
from rl_robot.config.schema import Config
from rl_robot.data.files import write_atomically
from rl_robot.runs.folder import RunFolder, bundle_in
from rl_robot.workflows.job import Job
from rl_robot.workflows.sources import ALIKE, NOT_RECORDED, RECORDING, check_alike
from rl_robot.workflows.words import (
    named_base,
    named_path,
    names,
    new_folder,
    refuse,
    starting_settings,
    stored_in,
)

if TYPE_CHECKING:
    from rl_robot.policies.bundle import Bundle

EVAL_EPISODES = 50
MAX_RECORDED = 20
PLUGIN_KEYS = ("base", "reward", "explorer", "learner", "recipe", "residual", "device", "settings")
FOR_METHODS = (*ENVIRONMENT, "pixels", "steering", "network", "offline", "eval.every_steps")
FOR_TRAINING = ("run_dir", "demo", "reward_demo", "data", "fork_from")
ATTENDED = ("operator=true", "sim.realtime=true")
JOGGING = (
    "safety.workspace_min_m=[-1.2,-1.2,-0.5]",
    "safety.workspace_max_m=[1.2,1.2,1.4]",
    "safety.table_height_m=-0.5",
)
JOGGING_SPEED = 0.25


@contextmanager
def training_job(words: Sequence[str]) -> Iterator[Job]:
    """A new run, or the resume of the one in `run_dir`."""
    refuse(words, FOR_METHODS, "to 'train'; it is for 'pretrain' and 'offline'")
    root, demo_path = named_path(words, "run_dir"), named_path(words, "demo")
    stored = stored_in(root) if root else None
    if names(words, "episodes"):  # who names a number wants them all
        words = ["eval.stop_after=0", *words]
    if stored and stored.get("method"):
        raise UserError(f"{root} is a method's run; to learn on top of it, give base={root}")
    words, base = named_base(words, stored)
    words, safety = _named_filter(words, stored)
    if parent := named_path(words, "fork_from"):
        words = [*words, f"fork_from={parent}"]
    recorded = _recorded_with(demo_path) if demo_path else None
    defaults = None if stored else starting_settings(words, base)
    config = checked_config(words, stored, inherited=recorded, defaults=defaults)
    if config.method:
        raise UserError("method= is for 'rl-robot offline' and 'pretrain'")
    if stored:
        check_same_meaning(config, stored, keys=["data", "fork_from"])
    folder = RunFolder(root or new_folder(config))
    config = replace(config, run_dir=str(folder.root))
    from rl_robot.workflows import filtering, set_up

    with folder.held():
        if stored != stored_in(folder.root):
            raise UserError(f"another process has just set {folder.root} up")
        if stored:
            config, demo, images = set_up.load(config, folder)
            demo = filtering.with_filter(demo, config, None, None)
        elif base or config.data:
            from rl_robot.workflows import inheriting

            scripted = names(words, "task")
            config, demo, images = inheriting.create(config, folder, base, scripted, safety)
        else:
            config, demo, images = set_up.create(config, folder)
            demo = filtering.with_filter(demo, config, safety, None)
        if any(word.lstrip("+").startswith(PLUGIN_KEYS) for word in words):
            set_up.try_plugins(config, demo)
        if not stored:
            folder.checkpoint.unlink(missing_ok=True)  # of a set-up that was killed
            if config.data:
                from rl_robot.workflows.earlier import learn_earlier

                learn_earlier(config, demo, folder)
        set_up.save(config, folder, None if stored else demo, images)
        yield Job("train", config, str(folder.demo))


@contextmanager
def policy_job(verb: str, path: Path, words: Sequence[str]) -> Iterator[Job]:
    """`eval` or `run`, of a run's best policy. `run` also takes a bundle alone.

    Without `episodes`, `run` becomes `deploy`, which serves the policy as a ROS action.
    """
    path = path.expanduser().resolve()
    folder, stored, source = RunFolder(path), stored_in(path), bundle_in(path)
    if stored is None and not (verb == "run" and source):
        raise UserError(f"{path} is not a run folder: it has no config.yaml")
    if source is None:
        raise UserError(f"{path} has no policy yet")
    refuse(words, FOR_TRAINING, f"to '{verb}', which uses the policy as it is")
    if stored is None or not folder.demo.is_file():  # else a mistake need not wait for NumPy
        settings = _bundle_for_arm(source, path).settings
        stored = stored or settings
    words, _ = _named_filter(words, stored)
    if verb == "run" and not names(words, "episodes"):
        verb = "deploy"
    config = checked_config(
        [f"episodes={EVAL_EPISODES}", *words], stored, may_change=("sim", "seed")
    )
    if config.episodes < 1:
        raise UserError("episodes must be 1 or more")
    if verb == "deploy" and not config.graph:
        raise UserError("graph=false offers no action; give episodes=N")
    config.camera.rescore &= verb == "eval"  # a deployed policy does not wait for a reward
    from rl_robot.workflows import set_up

    config = set_up.for_acting(config, _bundle_for_arm(source, path), folder.demo)
    job = Job(verb, replace(config, run_dir=str(path)), str(source))
    with folder.lock() if job.writes else ExitStack():
        yield job


@contextmanager
def replay_job(path: Path, words: Sequence[str]) -> Iterator[Job]:
    """`path` is a recording, an episode, or a run whose demonstration and settings to use."""
    path = path.expanduser().resolve()
    stored, may_change = stored_in(path), ("robot.speed", "residual", "sim", "base", "seed")
    config = checked_config(words, stored, may_change, inherited=_recorded_with(path))
    from rl_robot.workflows import set_up

    config.camera.rescore, config.safety_filter = False, None  # it shows the demonstration itself
    source = RunFolder(path).demo if stored else path
    yield Job("replay", set_up.for_replay(config, source), str(source))


@contextmanager
def recording_job(root: Path, words: Sequence[str]) -> Iterator[Job]:
    """A new recording, or more episodes for one that was begun with the same set-up."""
    root = root.expanduser().resolve()
    if stored_in(root) is not None:
        raise UserError(f"{root} is a run folder; record into a folder of its own")
    inherited = _recorded_with(root)
    first = [f"episodes={MAX_RECORDED}", *["task=own"] * (inherited is None)]
    config = checked_config([*first, *words, *ATTENDED], inherited, NOT_RECORDED)
    if config.episodes > MAX_RECORDED:
        raise UserError(f"a recording holds at most {MAX_RECORDED} episodes")
    from rl_robot.workflows import set_up

    config = replace(set_up.for_driving(config), run_dir=str(root))
    with RunFolder(root).lock():
        write_atomically(root / RECORDING, to_yaml(config).encode())
        yield Job("record", config, options={"to": str(root)})


@contextmanager
def teaching_job(path: Path, words: Sequence[str]) -> Iterator[Job]:
    """There is no workspace yet, so the arm moves slowly, and only under the operator's hand."""
    path = path.expanduser().resolve()
    if path.exists() or not path.parent.is_dir():
        raise UserError(f"{path} {'exists already' if path.exists() else 'has no folder to go in'}")
    config = checked_config([*JOGGING, *words, *ATTENDED], None)
    robot = replace(config.robot, speed=min(config.robot.speed, JOGGING_SPEED))
    from rl_robot.workflows import set_up

    yield Job("teach", set_up.for_driving(replace(config, robot=robot)), options={"to": str(path)})


def _bundle_for_arm(folder: Path, name: Path) -> "Bundle":
    from rl_robot.policies.bundle import Bundle

    bundle = Bundle.load(folder)
    bundle.check_for_arm(name)
    return bundle


def _named_filter(words: Sequence[str], stored: Settings | None) -> tuple[list[str], Path | None]:
    if not names(words, "safety_filter"):
        return list(words), None
    from rl_robot.workflows.filtering import named_filter

    return named_filter(words, stored)


def _recorded_with(demo: Path) -> Settings | None:
    """The task, arm and camera of the recording that a demonstration belongs to."""
    path = (demo.parent.parent if demo.is_file() else demo) / RECORDING
    if not path.is_file():
        return None
    return meaning(read_settings(path), without=NOT_RECORDED)


def checked_config(
    words: Sequence[str],
    stored: Settings | None,
    may_change: Sequence[str] = (),
    inherited: Settings | None = None,
    defaults: Settings | None = None,
) -> Config:
    """`stored` settings bind. A recording's `inherited` ones are, like `defaults`, only a start."""
    layer = stored or inherited or defaults
    if layer and isinstance(layer.get("robot"), dict):  # these hold for one command only
        layer = {**layer, "graph": True, "robot": {**layer["robot"], "network": False}}
        if isinstance(layer.get("log"), dict):
            layer["log"] = {**layer["log"], "bag": False}
    refuse(words, ["steps", "ray", "randomise"], "here; it is for 'pretrain' and 'offline'")
    config = compose(words, layer)
    if config.env:
        raise UserError(f"{config.env} is not the arm's; use it with 'rl-robot pretrain'")
    if config.simulated and config.sim.reset == "manual":
        config = replace(config, operator=True, sim=replace(config.sim, realtime=True))
    if config.task.scene.get("path"):  # so that the run can be used from any folder
        config.task.scene["path"] = str(Path(config.task.scene["path"]).expanduser().resolve())
    if stored is not None:
        check_same_meaning(config, stored, [*FREE, *may_change])
    if config.operator or config.console.always:
        from rl_robot.control.gamepad import check_devices

        check_devices(config.teleop.devices)
    if inherited is not None and stored is None:
        check_alike(config, "the recording", inherited, ALIKE)
    if not config.simulated and config.sim.draw and config.camera.calibration.pose:
        raise UserError(
            "these settings have sim.draw, so their calibration is of the simulator's camera; "
            "run 'rl-robot calibrate robot=kinova'"
        )
    if not config.simulated and not config.operator:
        raise UserError("a real arm always has an operator, so operator=false is refused")
    if not config.graph and (config.operator or not config.lockstep):
        raise UserError("graph=false runs only the simulator, in lockstep and with no operator")
    if config.log.bag and not config.graph:
        raise UserError("graph=false has no topics to record, so it needs log.bag=false")
    if config.sim.faults and config.lockstep:
        raise UserError("sim.faults needs sim.realtime=true")
    if config.simulated and "topic" not in config.camera.source:
        raise UserError("the simulator's camera is a ROS topic; other cameras need robot=kinova")
    return config
