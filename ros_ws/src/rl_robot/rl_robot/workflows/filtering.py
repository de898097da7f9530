"""`safety_filter=RUN`: from a safe planner's run to the copy that a new run carries."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from rl_robot.config.errors import UserError
from rl_robot.config.reading import Settings
from rl_robot.config.schema import Config
from rl_robot.data.demonstration import Demonstration
from rl_robot.data.episode import SAFETY_FILTER, Episode
from rl_robot.data.types import Array
from rl_robot.policies.bundle import Bundle, acting_parts
from rl_robot.runs.folder import RunFolder, bundle_in
from rl_robot.workflows.sources import RIG, check_alike
from rl_robot.workflows.words import given

WORD = "safety_filter="

_log = logging.getLogger(__name__)


def named_filter(words: Sequence[str], stored: Settings | None) -> tuple[list[str], Path | None]:
    """The words with the filter's digest in place of its folder, and its bundle's folder."""
    if (named := given(words, "safety_filter")) == "null":
        return list(words), None
    if not named:
        raise UserError(f"{WORD} needs a run's folder")
    path, others = Path(named).expanduser(), [w for w in words if not w.startswith(WORD)]
    if folder := bundle_in(path):
        return [*others, WORD + Bundle.load(folder).digest], folder
    if stored and stored.get("safety_filter") and not path.exists():
        return others, None  # a resume, which has its own copy
    raise UserError(f"{WORD}{path} {'has no policy' if path.exists() else 'does not exist'}")


def with_filter(demo: Episode, config: Config, folder: Path | None, base: Path | None) -> Episode:
    """Carrying the filter in `folder`, or else the one that came with the base or the data."""
    arrays = {key: array for key, array in demo.arrays.items() if key != SAFETY_FILTER}
    if config.safety_filter is None:
        return Episode(arrays, demo.meta)
    if folder:
        bundle, name = Bundle.load(folder), folder
    else:
        bundle, name = _inherited(demo, config, base), Path("the inherited safety filter")
    _check_fits(bundle, name, config, Demonstration(arrays, config))
    return Episode(arrays | {SAFETY_FILTER: bundle.pack()}, demo.meta)


def _inherited(demo: Episode, config: Config, base: Path | None) -> Bundle:
    sources: list[Mapping[str, Array]] = [demo.arrays, Bundle.load(base).demo if base else {}]
    paths = (RunFolder(Path(root)).demo for root in config.data)
    for arrays in sources + [Episode.load(path).arrays for path in paths if path.is_file()]:
        bundle = Bundle.unpack(arrays[SAFETY_FILTER]) if SAFETY_FILTER in arrays else None
        if bundle and bundle.digest == config.safety_filter:
            return bundle
    raise UserError(
        f"the settings have {WORD}{config.safety_filter}, which is nowhere to be found; "
        f"give {WORD}RUN or {WORD}null on the command line"
    )


def _check_fits(bundle: Bundle, name: Path, config: Config, demo: Demonstration) -> None:
    from rl_robot.policies.filtered import SafetyFilter

    bundle.check_for_arm(name)
    safety = SafetyFilter(bundle, str(name))
    if bundle.notes.get("data_violating") == 0:
        raise UserError(f"{name} learned from no violation, so it would filter nothing")
    check_alike(config, name, bundle.settings, ("task", *RIG))
    settings, theirs = acting_parts(bundle)
    demo.check_same_camera(theirs, name)
    if theirs.steps != demo.steps or not np.allclose(theirs.actions, demo.actions, atol=1e-4):
        raise UserError(f"{name} was made with another demonstration than this run's")
    if np.any(np.greater(config.residual.limit, safety.limit)):
        raise UserError(
            f"{name} was made with steering.limit={settings.steering.limit}, "
            f"so it cannot judge residual.limit={config.residual.limit}"
        )
    if config.simulated and settings.sim.draw != config.sim.draw:
        _log.warning(
            f"{name} learned in another simulated world (sim.draw), and does not know where the "
            "fixtures are in this one; give its seed, for the same world"
        )
