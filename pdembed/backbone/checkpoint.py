"""Finding a checkpoint's files, in a folder or on the model hub, without importing torch."""

import hashlib
import json
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pdembed.backbone.identity import BackboneIdentity
from pdembed.errors import PdembedError, listing

MODEL_TYPES = ("wav2vec2", "hubert", "wavlm")
MAX_LAYERS = 62  # A cache keeps a vector's layers in a 64-bit mask.
_WEIGHTS = ("model*.safetensors", "pytorch_model*.bin")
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


def find_checkpoint(name: str | os.PathLike[str], revision: str | None = None) -> Checkpoint:
    """Locate a folder, or a model of the hub, which is downloaded only if it is not here yet."""
    name, local = os.fspath(name), Path(name).expanduser()
    if local.is_dir():
        folder, name, revision = local.resolve(), str(local.resolve()), ""
    else:
        folder = _hub_folder(name, revision)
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
    _refuse_other_models(name, config)
    if not (weights := _weight_files(folder)):
        raise PdembedError(f"The backbone {name} has no {' or '.join(_WEIGHTS)}.")
    normalises = bool(settings.get("do_normalize", True))
    behaviour = [normalises, *map(config.get, _BEHAVIOUR), *map(_sha256, weights)]
    identity = BackboneIdentity(
        name=name,
        revision=revision,
        fingerprint=hashlib.sha256(json.dumps(behaviour).encode()).hexdigest()[:32],
        n_layers=config["num_hidden_layers"],
        dim=config["hidden_size"],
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


def _refuse_other_models(name: str, config: dict[str, Any]) -> None:
    if config.get("model_type") not in MODEL_TYPES:
        raise PdembedError(
            f"The backbone {name} is of type {config.get('model_type')!r}. "
            f"Choose one of these types: {listing(MODEL_TYPES)}."
        )
    if config["num_hidden_layers"] > MAX_LAYERS:
        raise PdembedError(f"The backbone {name} has more than the limit of {MAX_LAYERS} layers.")


def _weight_files(folder: Path) -> list[Path]:
    return next(filter(None, (sorted(folder.glob(pattern)) for pattern in _WEIGHTS)), [])


def _sha256(file: Path) -> str:
    stored = file.resolve()
    if stored.parent.name == "blobs" and re.fullmatch("[0-9a-f]{64}", stored.name):
        return stored.name  # The hub's cache names a large file by this very hash.
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def _hub_folder(name: str, revision: str | None) -> Path:
    from huggingface_hub import try_to_load_from_cache

    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name):
        raise PdembedError(
            f"The backbone {name} is neither a folder nor a model's name on huggingface.co. "
            "Pass backbone= with the folder where it lies now."
        )
    config = try_to_load_from_cache(name, "config.json", revision=revision)
    if isinstance(config, str) and _is_whole(name, Path(config).parent):
        return Path(config).parent
    return _download(name, revision)


def _is_whole(name: str, folder: Path) -> bool:
    """Tell a finished download from one that was cut short, or that fetched only some files."""
    from huggingface_hub import try_to_load_from_cache

    weights = _weight_files(folder)
    shards = re.search(r"-of-(\d+)", weights[0].name) if weights else None
    # The hub's cache also remembers that a file does not exist.
    preprocessor = try_to_load_from_cache(name, "preprocessor_config.json", revision=folder.name)
    return len(weights) == (int(shards[1]) if shards else 1) and preprocessor is not None


def _download(name: str, revision: str | None) -> Path:
    from huggingface_hub import errors, hf_hub_download, snapshot_download

    try:
        config = Path(hf_hub_download(name, "config.json", revision=revision))
        _refuse_other_models(name, json.loads(config.read_bytes()))
        folder = config.parent
        with suppress(errors.RemoteEntryNotFoundError):
            hf_hub_download(name, "preprocessor_config.json", revision=folder.name)
        for pattern in _WEIGHTS:
            if not _is_whole(name, folder):
                files = [pattern, f"{pattern}.index.json"]
                snapshot_download(name, revision=folder.name, allow_patterns=files)
    except PdembedError:
        raise
    except (errors.RepositoryNotFoundError, errors.RemoteEntryNotFoundError) as error:
        raise PdembedError(
            f"There is no folder or public model named {name!r}. Check the spelling of backbone=."
        ) from error
    except Exception as error:  # The hub lets its HTTP client's own errors through.
        raise PdembedError(
            f"The backbone {name!r} is not on this computer and could not be downloaded from "
            "huggingface.co. Check its name and the connection, or pass a folder as backbone=."
        ) from error
    return folder
