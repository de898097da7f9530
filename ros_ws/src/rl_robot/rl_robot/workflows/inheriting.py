"""Sets up a residual's run that begins from another's policy (`base=RUN`) or episodes (`data=`)."""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.config.plugins import build
from rl_robot.config.schema import Config
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.episode import BASE_POLICY, CARRIED, Episode
from rl_robot.policies.bundle import Bundle, acting_parts, played
from rl_robot.robot.preview import check_path
from rl_robot.runs.folder import RunFolder
from rl_robot.workflows import set_up
from rl_robot.workflows.cloning import is_scripted, shown_in, with_their_base
from rl_robot.workflows.effort import with_effort_limits
from rl_robot.workflows.filtering import with_filter
from rl_robot.workflows.sources import RIG, check_alike, check_datasets, made_with


def create(
    config: Config, folder: RunFolder, base: Path | None, scripted: bool, safety: Path | None = None
) -> set_up.Parts:
    """Unless `scripted` or given one, the run takes its source's demonstration."""
    bundle = Bundle.load(base) if base else None
    if base and bundle:
        bundle.check_for_arm(base)
        check_alike(config, base, bundle.settings, RIG)
    _check_data(config)
    origin, shown = base or Path(config.data[0]), None
    if base and bundle:
        origin = base.parent if RunFolder(base.parent).policy == base else base
        theirs = acting_parts(bundle)[1]
        config = with_effort_limits(config, RunFolder(origin).demo, theirs)
    if config.demo is None and not (scripted and config.simulated) and not is_scripted(origin):
        shown = _as_episode(bundle) if bundle else shown_in(origin, config)
    with TemporaryDirectory() as scratch:
        if shown:
            config = with_effort_limits(
                config, RunFolder(origin).demo, Demonstration(shown.arrays, config)
            )
            shown.save(Path(scratch, "demo.npz"))
            config = replace(config, demo=str(Path(scratch, "demo.npz")))
        config, demo, images = set_up.create(config, folder)
    config = replace(config, demo=str(base or origin)) if shown else config
    demo = demo.with_arrays(**{BASE_POLICY: bundle.pack()}) if bundle else demo
    demo = with_their_base(demo, config)
    checked = Demonstration(demo.arrays, config)
    if base and bundle:
        check_alike(config, base, bundle.settings, RIG)
        check_path(config, played(theirs))
        checked.check_same_camera(theirs, base)
        if theirs.steps > checked.steps:
            raise UserError(
                f"{base} takes {theirs.steps} steps, and this run's episodes only {checked.steps}; "
                "leave out task= and demo=, to keep its own demonstration"
            )
        build(config.base, checked)
    _check_data(config)
    return config, with_filter(demo, config, safety, base), images


def _check_data(config: Config) -> None:
    """An offset that works holds only for its task, arm, camera and world."""
    check_datasets(config.data)
    for source in map(Path, config.data):
        check_alike(config, source, made_with(source), ("task", "sim", *RIG))


def _as_episode(bundle: Bundle) -> Episode:
    arrays = {key: array for key, array in bundle.demo.items() if key not in CARRIED}
    blank = dict.fromkeys(("observation", "reward", "discount"), np.zeros(arrays["stamp"].shape))
    moved_m = bundle.settings.get("sim", {}).get("demonstrated_m")
    encoder = bundle.settings.get("camera", {}).get("encoder")
    return Episode(arrays | blank, {"true_displacement_m": moved_m, "encoder": encoder})
