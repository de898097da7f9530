"""From the words of `offline` or `pretrain` to checked settings and a held folder. No torch."""

import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING

from rl_robot.config.compose import compose_unmoving, data_words
from rl_robot.config.errors import UserError
from rl_robot.config.meaning import ENVIRONMENT, FREE, MEANING, check_same_meaning
from rl_robot.config.plugins import TARGET
from rl_robot.config.reading import Settings
from rl_robot.config.schema import Config, OfflineConfig
from rl_robot.runs.folder import RunFolder
from rl_robot.workflows.prepare import EVAL_EPISODES
from rl_robot.workflows.sources import is_foreign
from rl_robot.workflows.words import (
    named_base,
    named_path,
    names,
    new_folder,
    refuse,
    starting_settings,
    stored_in,
)

if TYPE_CHECKING:  # it would load SciPy before a mistake is answered
    from rl_robot.workflows.stages import Progress

METHOD_MEANING = ("method", "network", "data", "offline", "fork_from")
PRETRAINING = "rl_robot.workflows.pretraining."
"""Where our methods that need no data are."""
OF_A_NETWORK = ("network", "offline.joined")
SIZES = ("offline.batch_size", "offline.hidden", "offline.discount")
OF_DATA = [f"offline.{key.name}" for key in fields(OfflineConfig) if key.name != "standardise"]
UNUSED = {
    "rl_robot.learners.": ("steering", "pixels"),
    "rl_robot.workflows.retraining.": ("steering", "pixels", "offline.joined", *SIZES),
    "rl_robot.workflows.world_model.": (*OF_A_NETWORK, *SIZES),
    "rl_robot.workflows.safe_planning.": (*OF_A_NETWORK, "offline.standardise", "offline.held_out"),
    PRETRAINING: ("network", *OF_DATA),
}
"""The settings that each of our methods would ignore, by where it is."""
ASKED = {
    "offline": "method=bc, iql, residual, world_model or safe_mpc, and data=PATH",
    "pretrain": "method=ppo, diayn, smm, aps or adapt, and no data",
}


@contextmanager
def method_job(
    verb: str, words: Sequence[str], progress: "Progress"
) -> Iterator[tuple[Config, Path | None, bool]]:
    """`method_config`, once the data that is in other tools' formats has been imported."""
    sources, root = [*map(Path, data_words(words))], named_path(words, "run_dir")
    words = [word for word in words if not word.startswith("data=")]
    ready = [f"data={source}" for source in sources if not is_foreign(source)]
    if root is None or (len(ready) < len(sources) and not stored_in(root)):
        config, _ = _composed(verb, [*words, *ready], None)  # answers before a long import
        _check_asked(verb, config, sources or config.data)
        root = root or new_folder(config, verb)
    with _held(folder := RunFolder(root)):
        data = [f"data={_dataset(source, folder, progress)}" for source in sources]
        yield method_config(verb, [*words, *data], root)


def method_config(verb: str, words: Sequence[str], root: Path) -> tuple[Config, Path | None, bool]:
    """For a new run or a resume: its settings, any `base=RUN`, and whether `task=` is."""
    stored = stored_in(root)
    if stored and not stored.get("method"):
        raise UserError(f"{root} is an online run; give it as data={root}, with another run_dir")
    if stored and bool(stored.get("data")) != (verb == "offline"):
        theirs = "offline" if stored.get("data") else "pretrain"
        raise UserError(f"{root} is a run of '{theirs}'; resume it so, or choose another run_dir")
    config, base = _composed(verb, words, stored)
    _check_asked(verb, config, config.data)
    split = config.offline.split and str(Path(config.offline.split).expanduser().resolve())
    config = replace(config, offline=replace(config.offline, split=split))
    config = replace(config, data=data_words([f"data={path}" for path in config.data]))
    if stored:
        check_same_meaning(config, stored, FREE, [*MEANING, *METHOD_MEANING])
        if names(words, "demo") and str(named_path(words, "demo")) != stored.get("demo"):
            raise UserError(f"this run was made with another demonstration than demo={config.demo}")
        config = replace(config, demo=stored.get("demo"))
    check_env(config, words)
    return replace(config, run_dir=str(root)), base, names(words, "task")


def environment_config(path: Path, words: Sequence[str]) -> Config | None:
    """For `eval`, if this is a method's run whose policy is not the arm's."""
    folder = RunFolder(path.expanduser().resolve())
    stored = stored_in(folder.root)
    if not stored or not stored.get("method") or folder.demo.exists():
        return None
    config = compose_unmoving([f"episodes={EVAL_EPISODES}", *words], stored)
    check_same_meaning(config, stored, ["env"], [*METHOD_MEANING, *ENVIRONMENT])
    check_env(config, words)
    if config.episodes < 1:
        raise UserError("episodes must be 1 or more")
    return replace(config, run_dir=str(folder.root))


def _composed(
    verb: str, words: Sequence[str], stored: Settings | None
) -> tuple[Config, Path | None]:
    words, base = named_base(words, stored)
    rescores = not stored and any(word.startswith(("reward=", "reward.")) for word in words)
    if parent := named_path(words, "fork_from"):
        words = [*words, f"fork_from={parent}"]
    start = stored or starting_settings(words, base, verb)
    config = compose_unmoving([*["offline.rescore=true"] * rescores, *words], start)
    refuse(words, ["episodes"], f"to '{verb}', which counts steps=")
    if config.env:
        refuse(words, ["steering"], f"in {config.env}, which is not the arm")
    for place, keys in UNUSED.items():
        if str(config.method.get(TARGET)).startswith(place):
            refuse(words, keys, "to this method")
    return config, base


def _check_asked(verb: str, config: Config, data: Sequence[object]) -> None:
    target, offline = str(config.method.get(TARGET, "")), verb == "offline"
    other = target.startswith("rl_robot.") and target.startswith(PRETRAINING) == offline
    if not target or other or bool(data) != offline:
        raise UserError(f"give {ASKED[verb]}")
    if not (offline or config.simulated):
        raise UserError("pretrain runs only in simulation, and these are a real arm's settings")


def _dataset(source: Path, folder: RunFolder, progress: "Progress") -> Path:
    """The source itself, or else the run's import of it, which a resume does not repeat."""
    to = folder.imported / f"{source.stem}-{zlib.crc32(bytes(source)):08x}"
    if not (to.is_dir() or is_foreign(source)):
        return source
    if not folder.config.exists():
        from rl_robot.workflows.importing import import_sources

        try:
            import_sources([source], to, [], progress)
        except UserError as error:
            raise UserError(f"{error} (an import's settings go to 'rl-robot import')") from error
    return to


def check_env(config: Config, words: Sequence[str]) -> None:
    """Gymnasium imports the module in an id such as `module:Name-v0`."""
    if str(config.env).count(":") > 1 and not names(words, "env"):
        raise UserError(f"the stored env={config.env} would import a module; name it to allow that")


@contextmanager
def _held(folder: RunFolder) -> Iterator[None]:
    """Locks the folder. A set-up that is refused leaves nothing behind."""
    for kept in (folder.root / "episodes", folder.checkpoint.parent):
        if os.path.exists(kept) and not folder.config.exists():
            raise UserError(
                f"{folder.root} holds {kept.name} but no config.yaml; choose another run_dir"
            )
    if folder.demo.exists() and not folder.config.exists() and not folder.columns.exists():
        raise UserError(f"{folder.root} holds a {folder.demo.name}; choose another run_dir")
    with folder.held():
        yield
