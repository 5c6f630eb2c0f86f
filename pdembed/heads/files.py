"""Model files: a NumPy ``.npz`` archive of plain arrays, with a JSON header and no pickle."""

import json
from dataclasses import asdict
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zipfile import BadZipFile

import numpy as np

import pdembed
from pdembed.backbone.identity import BackboneIdentity
from pdembed.errors import PdembedError, listing
from pdembed.saving import replacing

if TYPE_CHECKING:
    from pdembed.heads.base import Head

FORMAT = 1
HEADER = "pdembed_model"
# A file can only pick from this table; no name that it holds is ever imported.
MODULES = {
    "HeadClassifier": "pdembed.heads",
    "PaperHeadClassifier": "pdembed.heads",
    "AdversarialHeadClassifier": "pdembed.adversarial",
    "SpectrogramClassifier": "pdembed.adversarial",
}
_TUPLES = ("routes_", "layers_", "stats_", "corpora_")


def save_model(head: "Head", path: str | PathLike[str]) -> None:
    """Write a fitted head, replacing the file in one step."""
    path, name = Path(path).expanduser(), type(head).__name__
    if name not in MODULES:
        raise PdembedError(f"A {name} cannot be saved; only {listing(MODULES)} can.")
    if path.is_dir() or (path.exists() and path.stat().st_size and not _is_model(path)):
        raise PdembedError(
            f"{path} exists and is not a model, so it was kept. Choose another name."
        )
    header = {
        "format": FORMAT,
        "written_by": pdembed.__version__,
        "head": name,
        "params": head.get_params(deep=False),
        "threshold_": head.threshold_,
        "classes_": head.classes_,
        "n_features_in_": head.n_features_in_,
        "feature_names_in_": getattr(head, "feature_names_in_", None),
        "backbone_": head.backbone_ and asdict(head.backbone_),
        "recipes_": {corpus: recipe.to_dict() for corpus, recipe in head.recipes_.items()},
    } | {key: getattr(head, key) for key in _TUPLES}
    text = json.dumps(header, default=lambda value: np.asarray(value).tolist())
    arrays: dict[str, Any] = {HEADER: np.frombuffer(text.encode(), np.uint8)}
    arrays |= {f"weights/{key}": array for key, array in head.weights_.items()}
    arrays |= {f"hashes/{role}": array for role, array in head.hashes_.items()}
    with replacing(path, "Choose another name.") as file:
        np.savez(file, allow_pickle=False, **arrays)


def load_model(path: str | PathLike[str]) -> "Head":
    """Read a head that `Head.save` wrote, in this release or any earlier one.

    Parameters
    ----------
    path : str or Path
        The model file. Nothing in it is ever run.

    Raises
    ------
    PdembedError
        If the file is missing, damaged, not a model, or from a newer release.
    """
    path = Path(path).expanduser()
    try:
        if not _is_model(path):
            raise PdembedError(
                f"{path} is not a pdembed model. Models come from head.save() or pdembed train."
            )
        with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
            header = json.loads(archive[HEADER].tobytes())
            if header["format"] > FORMAT or header["head"] not in MODULES:
                raise PdembedError(
                    f"{path} was written by pdembed {header.get('written_by')}, in a form that "
                    f"{pdembed.__version__} does not know. Upgrade pdembed."
                )
            return _restored(header, dict(archive))
    except PdembedError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise PdembedError(f"{path} cannot be read: {error.strerror}.") from error
    except (BadZipFile, OSError, EOFError, RuntimeError, KeyError, TypeError, ValueError) as error:
        raise PdembedError(
            f"{path} is damaged ({error}). Copy it again, or train the model again."
        ) from error


def _is_model(path: Path) -> bool:
    """Look for the first member's name, which survives in a file that was cut short."""
    with path.open("rb") as file:
        start = file.read(30 + len(HEADER))
    return start.startswith(b"PK") and start.endswith(HEADER.encode())


def _restored(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> "Head":
    name = header["head"]
    head = getattr(import_module(MODULES[name]), name)(**header["params"])
    vars(head).update({key: tuple(header[key]) for key in _TUPLES})
    head.threshold_ = float(header["threshold_"])
    head.classes_ = np.array(header["classes_"])
    head.n_features_in_ = header["n_features_in_"]
    if header["feature_names_in_"]:
        head.feature_names_in_ = np.array(header["feature_names_in_"], object)
    head.backbone_ = header["backbone_"] and BackboneIdentity(**header["backbone_"])
    head.recipes_ = {
        corpus: pdembed.ClipRecipe.from_dict(own) for corpus, own in header["recipes_"].items()
    }
    head.hashes_ = {role: arrays[f"hashes/{role}"] for role in ("train", "validation", "adapt")}
    head.weights_ = {
        key.removeprefix("weights/"): array
        for key, array in arrays.items()
        if key.startswith("weights/")
    }
    return head
