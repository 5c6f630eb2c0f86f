"""Model files: a NumPy ``.npz`` archive of plain arrays, with a JSON header and no pickle."""

import json
from dataclasses import asdict, astuple
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from pdembed import __version__
from pdembed.audio import ClipRecipe
from pdembed.audio.listening import SPEECH, VOWEL
from pdembed.backbone.identity import BackboneIdentity
from pdembed.embeddings.outcomes import Outcome
from pdembed.errors import PdembedError, listing
from pdembed.heads.acquaintance import ROLES, Acquaintance
from pdembed.heads.rows import ROUTES
from pdembed.saving import replacing, require_replaceable

FORMAT = 2
HEADER = "pdembed_model"
_ADVERSARIAL = ("AdversarialHeadClassifier", "SpectrogramClassifier")
_TUPLES = ("routes_", "layers_", "stats_", "columns_")
_ARRAYS = {"classes_": None, "feature_names_in_": object, "fill_": np.float32}
_PLAIN = ("threshold_", "n_features_in_", "shifts_")
# A file can only pick among the classes that are defined; no name that it holds is imported.
_classes: dict[str, type] = {}


def register(cls: type) -> None:
    """Let files name this class."""
    _classes[_name_of(cls)] = cls


def _name_of(cls: type) -> str:
    ours = cls.__module__.startswith("pdembed.")
    return cls.__name__ if ours else f"custom:{cls.__name__}"


def require_model_path(path: str | PathLike[str]) -> Path:
    """Refuse a path at which there is anything but a model."""
    path = Path(path).expanduser()
    require_replaceable(path, "a model", _is_model)
    return path


def save_model(head: Any, path: str | PathLike[str]) -> None:
    """Write a fitted head, replacing the file in one step."""
    path, met = require_model_path(path), head.met_
    if odd := [name for name, own in head.weights_.items() if np.asarray(own).dtype == object]:
        raise PdembedError(
            f"This {type(head).__name__} cannot be saved: its weights {listing(odd)} are not plain "
            "arrays, and pdembed writes no pickle. Fit it again from the cache when you need it."
        )
    header = {
        "format": FORMAT,
        "written_by": __version__,
        "head": _name_of(type(head)),
        "params": head.get_params(deep=False),
        "outcome_": astuple(head.outcome_),
        "backbone_": head.backbone_ and asdict(head.backbone_),
        "corpora_": met.corpora,
        "recipes_": {corpus: recipe.to_dict() for corpus, recipe in met.recipes.items()},
        "n_arrays": 1 + len(head.weights_) + len(met.hashes),
        "placed": met.placed,
        "sounds": met.sounds,
    } | {key: getattr(head, key) for key in (*_TUPLES, *_ARRAYS, *_PLAIN) if hasattr(head, key)}
    arrays: dict[str, Any] = {
        HEADER: np.frombuffer(json.dumps(header, default=_plain).encode(), np.uint8)
    }
    arrays |= {f"weights/{key}": array for key, array in head.weights_.items()}
    arrays |= {f"hashes/{role}": array for role, array in met.hashes.items()}
    with replacing(path, "Choose another name.") as file:
        np.savez(file, allow_pickle=False, **arrays)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, range | set):
        return sorted(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise PdembedError(
        f"The option {value!r:.60} cannot be saved: it is not a number, text or list."
    )


def load_model(path: str | PathLike[str]) -> Any:
    """Read a head that its ``save`` wrote, in this release or any earlier one.

    Parameters
    ----------
    path : str or Path
        The model file. Nothing in it is ever run. A head of your own class loads once that class
        has been imported.

    Raises
    ------
    PdembedError
        If the file is missing, damaged, not a model, or from a newer release.
    """
    path = Path(path).expanduser()
    try:
        with path.open("rb") as file:
            if not _is_model(file.read(64)):
                raise PdembedError(
                    f"{path} is not a pdembed model. Models come from head.save() or pdembed train."
                )
            file.seek(0)
            with np.load(file, allow_pickle=False) as archive:
                header = json.loads(archive[HEADER].tobytes())
                return _restored(_class_of(header, path), header, dict(archive))
    except PdembedError:
        raise
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise PdembedError(f"{path} cannot be read: {error.strerror}.") from error
    except (BadZipFile, OSError, EOFError, RuntimeError, KeyError, TypeError, ValueError) as error:
        raise PdembedError(
            f"{path} is damaged ({error}). Copy it again, or train the model again."
        ) from error


def _is_model(start: bytes) -> bool:
    """Look for the first member's name, which survives in a file that was cut short."""
    return start.startswith(b"PK") and start[30:].startswith(HEADER.encode())


def _class_of(header: dict[str, Any], path: Path) -> type:
    name = str(header["head"])
    if name in _ADVERSARIAL:
        import_module("pdembed.adversarial")
    if name.startswith("custom:") and name not in _classes:
        raise PdembedError(
            f"{path} holds a head of your own class {name.partition(':')[2]}. Import or define "
            "that class, then load it again."
        )
    if header["format"] > FORMAT or name not in _classes:
        raise PdembedError(
            f"{path} was written by pdembed {header.get('written_by')}, in a form that "
            f"{__version__} does not know. Upgrade pdembed."
        )
    return _classes[name]


def _restored(cls: type, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Any:
    def under(prefix: str) -> dict[str, np.ndarray]:
        return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}

    if len(arrays) < header.get("n_arrays", 0):
        raise BadZipFile("some of its arrays are missing")
    head = cls(**header["params"])
    head.weights_ = under("weights/")
    if header["format"] == 1:
        header = header | _added_by_format_2(header, head.weights_, arrays["hashes/adapt"])
    vars(head).update({key: header[key] for key in _PLAIN if key in header})
    vars(head).update({key: None if header[key] is None else tuple(header[key]) for key in _TUPLES})
    head.fill_ = None
    vars(head).update(
        {k: np.array(header[k], kind) for k, kind in _ARRAYS.items() if header.get(k)}
    )
    head.outcome_ = Outcome(header["outcome_"][0], tuple(header["outcome_"][1]))
    head.backbone_ = header["backbone_"] and BackboneIdentity(**header["backbone_"])
    recipes = {corpus: ClipRecipe.from_dict(own) for corpus, own in header["recipes_"].items()}
    head.met_ = Acquaintance(tuple(header["corpora_"]), recipes, placed=header["placed"])
    head.met_.sounds |= header["sounds"]
    head.met_.hashes |= {role: arrays[f"hashes/{role}"] for role in ROLES} | under("hashes/")
    return head


def _added_by_format_2(
    header: dict[str, Any], weights: dict[str, np.ndarray], adapted: np.ndarray
) -> dict[str, Any]:
    """Work out which corpora had labelled speakers, which format 1 does not always say."""
    if "size" in weights:
        names = weights["corpora"].tolist()
        placed = [
            [names[c], ROUTES[g]] for g, c in zip(*np.nonzero(weights["size"][:, :-1]), strict=True)
        ]
    else:
        corpora = () if len(adapted) else header["corpora_"]
        placed = [[corpus, route] for corpus in corpora for route in header["routes_"]]
    # A model without a vowel head may have learned from vowels that stated no task.
    sounds = {} if "vowel" in header["routes_"] else {"other": [SPEECH, VOWEL]}
    return {
        "outcome_": astuple(Outcome()),
        "columns_": None,
        "shifts_": [],
        "placed": placed,
        "sounds": sounds,
    }
