"""Pretrained models, from a folder, from Hugging Face's cache, or else downloaded into it."""

import logging
import os
from pathlib import Path
from typing import Any, NamedTuple

from rl_robot.config.errors import UserError
from rl_robot.config.extras import require

WEIGHTS = "model.safetensors"

_log = logging.getLogger(__name__)


class Pretrained(NamedTuple):
    default: str
    variable: str
    """The environment variable that names a folder or another model. No stored run can."""
    model_type: str

    def folder(self) -> Path:
        """Contacts the network only if the model is not on this machine."""
        require("models", "transformers", "torchvision")
        name = os.environ.get(self.variable) or self.default
        if (folder := self.local()) is not None:
            return folder
        if Path(name).expanduser().exists() or name.startswith((".", "/", "~")):
            raise UserError(f"{self.variable}={name} is not a folder that holds {WEIGHTS}")
        from huggingface_hub import hf_hub_download, snapshot_download

        try:
            snapshot_download(name, allow_patterns=["*.json", "*.txt"])
            _log.warning(f"downloading {name}, once")
            return Path(hf_hub_download(name, WEIGHTS)).parent  # last: it marks the copy as whole
        except Exception as error:  # the hub's client raises its own types, httpx's and OSError
            raise UserError(
                f"cannot download {name} ({_first_line(error.__cause__ or error)}); "
                f"connect to the network once, or set {self.variable} to a folder that holds it"
            ) from error

    def local(self) -> Path | None:
        from huggingface_hub import try_to_load_from_cache

        name = os.environ.get(self.variable) or self.default
        if (path := Path(name).expanduser() / WEIGHTS).is_file():
            return path.parent
        try:
            cached = try_to_load_from_cache(name, WEIGHTS)
        except ValueError:  # it is no model's name
            return None
        return Path(cached).parent if isinstance(cached, str) else None

    def load(self, kind: str, **options: Any) -> Any:
        """What the class `kind` of transformers makes of the folder. None of it is run as code."""
        folder = self.folder()
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        try:
            found = transformers.PreTrainedConfig.get_config_dict(folder)[0].get("model_type")
            if found != self.model_type:
                raise ValueError(f"its type is {found}, not {self.model_type}")
            loader = getattr(transformers, kind)
            if issubclass(loader, transformers.PreTrainedModel):
                # Left to its config.json, a model could name an attention kernel to download.
                options |= {"use_safetensors": True, "attn_implementation": "sdpa"}
            return loader.from_pretrained(folder, local_files_only=True, **options)
        except Exception as error:  # damage surfaces from json, safetensors and torch
            raise UserError(f"cannot load the model in {folder}: {_first_line(error)}") from error


DETECTOR = Pretrained("google/owlvit-base-patch32", "RL_ROBOT_DETECTOR", "owlvit")
SEGMENTER = Pretrained("facebook/sam2.1-hiera-tiny", "RL_ROBOT_SEGMENTER", "sam2_video")
ENCODER = Pretrained("timm/resnet18.a1_in1k", "RL_ROBOT_ENCODER", "resnet18")


def _first_line(error: BaseException) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0]
