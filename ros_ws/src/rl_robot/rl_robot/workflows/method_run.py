"""A method's run, from its checked settings to its report."""

import json
import logging
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rl_robot.config.compose import to_yaml
from rl_robot.config.errors import UserError
from rl_robot.config.meaning import ENVIRONMENT, flatten, meaning, under
from rl_robot.config.plugins import TARGET, build, resolve
from rl_robot.config.reading import read_settings
from rl_robot.config.schema import Config
from rl_robot.data.files import write_atomically
from rl_robot.data.seeds import derive_seed
from rl_robot.policies.bundle import Bundle
from rl_robot.runs import origin
from rl_robot.runs.checkpoints import load_checkpoint
from rl_robot.runs.folder import RunFolder
from rl_robot.runs.metrics import MetricsLog, Row
from rl_robot.runs.mirrors import open_mirrors
from rl_robot.workflows import forking
from rl_robot.workflows.method import Context, Method
from rl_robot.workflows.method_loop import Loop
from rl_robot.workflows.method_set_up import create
from rl_robot.workflows.method_trials import tested
from rl_robot.workflows.network_method import Converted, NetworkMethod
from rl_robot.workflows.reporting import report
from rl_robot.workflows.stages import Progress

SHAPING = (*ENVIRONMENT, "method", "network", "offline.hidden", "offline.joined", "steering")
"""The settings that may decide the size of a network."""

_log = logging.getLogger(__name__)


def train_method(
    config: Config, base: Path | None, task_named: bool, progress: Progress
) -> dict[str, Any]:
    """The caller holds the folder's lock, as `method_job` does."""
    folder = RunFolder(Path(str(config.run_dir)))
    torch.set_flush_denormal(True)  # Adam's moments decay into them, and they are very slow
    with ExitStack() as undo:
        undo.callback(torch.set_flush_denormal, False)
        if not folder.config.exists():
            config = create(config, folder, base, task_named, progress)
        context = undo.enter_context(closing(Context(config, folder, progress)))
        ray = config.ray
        if not context.can_play and (ray.address or ray.workers or ray.evaluators):
            raise UserError("ray.* means nothing here, for there is no simulator to play in")
        if not context.can_play and config.randomise:
            raise UserError("randomise=true means nothing here, for there is no simulator")
        if not config.data:  # it is refused now if it cannot play, and Ray starts meanwhile
            _ = context.pool
        method = make_method(context)
        done = _restore(method, context)
        if done > config.steps and config.steps < read_settings(folder.config)["steps"]:
            raise UserError(f"{folder.root} has made {done} steps, more than steps={config.steps}")
        write_atomically(folder.config, to_yaml(config).encode())  # it marks the run as set up
        origin.record_code(folder)
        _log.info(f"run folder: {folder.root}")
        mirrors = open_mirrors(folder, config.log, meaning(config))
        with closing(MetricsLog(folder.metrics, mirrors)) as log:
            result = Loop(context, method, log).run(done)
        method.illustrate()
        return {**result, "run_dir": str(folder.root), "report": str(report(config, folder))}


def evaluate_method(config: Config, progress: Progress) -> dict[str, Any]:
    """`eval`, for a policy that is not the arm's. It has no base to be compared with."""
    folder = RunFolder(Path(str(config.run_dir)))
    with folder.lock(), closing(Context(config, folder, progress)) as context:
        bundle = Bundle.load(folder.policy)
        errors = Converted(context).errors(bundle.weights)
        if not (errors or config.env):
            raise UserError(
                f"{folder.root} was learned from data, and has no simulator; "
                "name its environment by env= or task="
            )
        row: Row = {"episodes": 0, "base_success": None, "success": None, **errors}
        row |= tested(context, bundle, config.episodes) if config.env else {}
        if read_settings(folder.config).get("env") in (None, config.env):
            step = bundle.notes.get("step")
            MetricsLog(folder.metrics).append({"kind": "test", "step": step, **row})
        else:
            _log.warning(f"{config.env} is not the run's own, so its report leaves this test out")
        return {**row, "run_dir": str(folder.root), "report": str(report(config, folder))}


def make_method(context: Context) -> Method:
    config = context.config
    # Once glibc has freed a block this large, it keeps an update's memory for the next one,
    # where it would hand it back and fault hundreds of pages in again.
    np.empty(30 << 20, np.uint8)
    if context.demo:  # as its evaluations will have it, so that a resume rounds alike
        torch.set_num_threads(1)
    torch.manual_seed(derive_seed(config.seed, "weights"))
    kind = resolve(config.method[TARGET])
    try:
        if isinstance(kind, type) and issubclass(kind, Method):
            method: Method = build(config.method, context)
            return method
        return NetworkMethod(context)
    except ValueError as error:
        raise UserError(f"the method refuses its settings: {error}") from error


def _restore(method: Method, context: Context) -> int:
    """From the checkpoint, or else from the parent's. Returns how many steps are done."""
    config, folder = context.config, context.folder

    def inherit(state: dict[str, Any], parent: Config) -> None:
        try:
            method.inherit(state["method"], parent)
        except RuntimeError as error:  # torch's list of the weights that differ
            raise ValueError(_difference(parent, config)) from error

    if not folder.checkpoint.exists():
        if config.fork_from:
            forking.inherit(inherit, config, folder)
        return 0
    state = load_checkpoint(folder.checkpoint)
    if state.get("data") != method.identity:
        raise UserError(f"the data is no longer what {folder.root} was trained on")
    method.load_state_dict(state["method"])
    return int(state["step"])


def _difference(parent: Config, config: Config) -> str:
    if parent.method[TARGET] != config.method[TARGET]:
        return "it is another method's"
    theirs, ours = (dict(flatten(asdict(one))) for one in (parent, config))
    changed = [key for key in theirs if under(key, SHAPING) and theirs[key] != ours.get(key)]
    made = ", ".join(f"{key}={json.dumps(theirs[key])}" for key in changed) or "other data"
    return f"its networks have other sizes, for it was made with {made}"
