"""Finding a checkpoint's files, in a folder or on the model hub, without importing torch."""

import hashlib
import json
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pdembed.backbone import hub
from pdembed.backbone.identity import BackboneIdentity, refuse_other_models, shape_of
from pdembed.errors import PdembedError

# Settings that change the output without changing the weights.
_BEHAVIOUR = (
    "model_type",
    "conv_stride",
    "do_stable_layer_norm",
    "feat_extract_activation",
    "feat_extract_norm",
    "hidden_act",
    "layer_norm_eps",
    "num_attention_heads",
)


@dataclass(frozen=True)
class Checkpoint:
    """A checkpoint on disk."""

    identity: BackboneIdentity
    folder: Path
    config: dict[str, Any]
    weights: list[Path]
    normalises: bool

    def n_frames(self, n_samples: int) -> int:
        """Count the frames that the backbone makes of a waveform."""
        if self.config["model_type"] == "whisper":
            return (n_samples // 160 + 1) // 2
        for kernel, stride in zip(
            self.config["conv_kernel"], self.config["conv_stride"], strict=True
        ):
            n_samples = (n_samples - kernel) // stride + 1
        return n_samples


def find_checkpoint(name: str | os.PathLike[str], revision: str | None = None) -> Checkpoint:
    """Locate a folder, or a model of the hub, which is downloaded only if it is not here yet."""
    name, local = os.fspath(name), Path(name).expanduser()
    if local.is_dir():
        folder, name, revision = local.resolve(), str(local.resolve()), ""
    else:
        folder = hub.folder_of(name, revision)
        revision = folder.name
    try:
        config = json.loads((folder / "config.json").read_bytes())
        preprocessor = folder / "preprocessor_config.json"
        settings = json.loads(preprocessor.read_bytes()) if preprocessor.exists() else {}
    except (OSError, ValueError) as error:
        raise PdembedError(
            f"The backbone {name} has no readable config.json. "
            "Name a folder that transformers' save_pretrained wrote."
        ) from error
    refuse_other_models(name, config)
    if not (weights := hub.weight_files(folder)):
        raise PdembedError(f"The backbone {name} has no {' or '.join(hub.WEIGHTS)}.")
    whisper = config["model_type"] == "whisper"
    normalises = bool(settings.get("do_normalize", not whisper))
    names = _BEHAVIOUR + (("encoder_attention_heads",) if whisper else ())
    behaviour = [normalises, *map(config.get, names), *map(_sha256, weights)]
    n_layers, dim = shape_of(config)
    identity = BackboneIdentity(
        name=name,
        revision=revision,
        fingerprint=hashlib.sha256(json.dumps(behaviour).encode()).hexdigest()[:32],
        n_layers=n_layers,
        dim=dim,
    )
    return Checkpoint(identity, folder, config, weights, normalises)


def checkpoint_of(identity: BackboneIdentity) -> Checkpoint:
    """Locate exactly the checkpoint that a cache or a model was made with."""
    checkpoint = find_checkpoint(identity.name, identity.revision or None)
    if checkpoint.identity != identity:
        raise PdembedError(
            f"The backbone {identity.name} is no longer the one that was used: its files have "
            "changed. Pass the original's folder as backbone=."
        )
    return checkpoint


def chosen_layers(layers: Literal["all"] | int | Iterable[int], n_layers: int) -> list[int]:
    """Turn a user's choice of layers into sorted numbers from 0 to ``n_layers``."""
    if isinstance(layers, str) and layers == "all":
        return list(range(n_layers + 1))
    asked = list(layers) if isinstance(layers, Iterable) else [layers]
    if not asked or any(layer not in range(-n_layers - 1, n_layers + 1) for layer in asked):
        raise PdembedError(
            f"layers={layers!r} must be 'all' or numbers from 0 to {n_layers}, such as [1, 2, 3]."
        )
    return sorted({int(layer) % (n_layers + 1) for layer in asked})


def _sha256(file: Path) -> str:
    stored = file.resolve()
    if stored.parent.name == "blobs" and re.fullmatch("[0-9a-f]{64}", stored.name):
        return stored.name  # The hub's cache names a large file by this very hash.
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()
