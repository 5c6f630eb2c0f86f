"""Checkpoints from huggingface.co. The network is used only for one that is not here yet."""

import json
import re
import warnings
from contextlib import suppress
from pathlib import Path

from pdembed.backbone.identity import refuse_other_models
from pdembed.errors import PdembedError

WEIGHTS = ("model.safetensors", "pytorch_model.bin")
_PREPROCESSOR = "preprocessor_config.json"


def weight_files(folder: Path) -> list[Path]:
    """List a checkpoint's weights, in the safer format if it has both."""
    patterns = (pattern for name in WEIGHTS for pattern in (name, name.replace(".", "-*.")))
    return next(filter(None, (sorted(folder.glob(pattern)) for pattern in patterns)), [])


def folder_of(name: str, revision: str | None) -> Path:
    """Return the model's folder in the hub's cache, which is named after its revision."""
    if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name):
        raise PdembedError(
            f"The backbone {name} is neither a folder nor a model's name on huggingface.co. "
            "Pass backbone= with the folder where it lies now."
        )
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "IProgress not found")  # A notebook without widgets.
        from huggingface_hub import errors, try_to_load_from_cache
    try:
        config = try_to_load_from_cache(name, "config.json", revision=revision)
        if isinstance(config, str) and _is_whole(name, Path(config).parent):
            return Path(config).parent
        return _download(name, revision)
    except PdembedError:
        raise
    except (
        errors.RepositoryNotFoundError,
        errors.RemoteEntryNotFoundError,
        errors.HFValidationError,
    ) as error:
        raise PdembedError(
            f"There is no folder or public model named {name!r}. Check backbone= for typos."
        ) from error
    except Exception as error:  # The hub lets its HTTP client's own errors through.
        raise PdembedError(
            f"The backbone {name!r} is not on this computer and could not be downloaded from "
            "huggingface.co. Check its name, the connection and the disk, or pass a folder as "
            "backbone=."
        ) from error


def _is_whole(name: str, folder: Path) -> bool:
    """Tell a finished download from one that was cut short, or that fetched only some files."""
    from huggingface_hub import try_to_load_from_cache

    weights = weight_files(folder)
    shards = re.search(r"-of-(\d+)", weights[0].name) if weights else None
    # The hub's cache also remembers that a file does not exist.
    preprocessor = try_to_load_from_cache(name, _PREPROCESSOR, revision=folder.name)
    return len(weights) == (int(shards[1]) if shards else 1) and preprocessor is not None


def _download(name: str, revision: str | None) -> Path:
    import huggingface_hub as hub
    from huggingface_hub.errors import RemoteEntryNotFoundError

    # Offline, this fails at once; a download would retry aloud for half a minute.
    hub.get_hf_file_metadata(hub.hf_hub_url(name, "config.json", revision=revision))
    config = Path(hub.hf_hub_download(name, "config.json", revision=revision))
    refuse_other_models(name, json.loads(config.read_bytes()))
    folder = config.parent

    def fetched(file: str) -> bool:
        with suppress(RemoteEntryNotFoundError):
            return bool(hub.hf_hub_download(name, file, revision=folder.name))
        return False

    fetched(_PREPROCESSOR)
    for file in WEIGHTS:
        if not _is_whole(name, folder) and not fetched(file) and fetched(f"{file}.index.json"):
            index = json.loads((folder / f"{file}.index.json").read_bytes())
            for shard in sorted(set(index["weight_map"].values())):
                fetched(shard)
    return folder
