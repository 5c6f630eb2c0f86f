"""Turning flags into the rows, the head and the cluster that they name."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pdembed
from pdembed.errors import PdembedError, import_extra


def taken(options: dict[str, Any], *names: str) -> dict[str, Any]:
    """Remove those of some options that were given, and return them."""
    return {name: options.pop(name) for name in names if name in options}


def rows_of(cache: str, options: dict[str, Any]) -> "pdembed.Embeddings":
    """Load a cache, and apply the flags that choose rows and features."""
    data, wanted = pdembed.load(cache), taken(options, "corpus", "task")
    data = data.select(**wanted) if wanted else data
    if on := options.pop("matched", None):
        print(cohort := pdembed.matched_cohort(data, on), end="\n\n")
        data = cohort.data
    if features := options.pop("features", None):
        data = pdembed.acoustic_features(data, features, progress=options.get("progress", True))
    return data


def head_of(data: "pdembed.Embeddings", options: dict[str, Any]) -> Any:
    """Build the head that the flags describe; None if none does."""
    name, settings = (
        options.pop("head", None),
        taken(options, "layers", "outcome", "adjust", "robust"),
    )
    if not settings.get("robust", True):
        del settings["robust"]
    if not name and not settings:
        return None
    if settings.get("layers") == "all":
        settings["layers"] = data.layers
    values = data.meta.get(settings.get("outcome", "label"))
    if not name:
        is_number = values is not None and values.dtype.kind in "iuf" and values.nunique() > 2
        name = "regressor" if is_number else "default"
    head = _unset(name)
    if odd := [option for option in settings if option not in head.get_params()]:
        raise PdembedError(f"The {name} head takes no --{odd[0]}. Leave one of them out.")
    return head.set_params(**settings)


def _unset(name: str) -> Any:
    if name == "svm":
        from sklearn.svm import SVC

        return pdembed.EstimatorHead(SVC(class_weight="balanced"))
    if name == "forest":
        from sklearn.ensemble import RandomForestClassifier

        return pdembed.EstimatorHead(RandomForestClassifier(class_weight="balanced"))
    classes = {
        "default": "HeadClassifier",
        "paper": "PaperHeadClassifier",
        "regressor": "HeadRegressor",
    }
    return getattr(pdembed, classes[name])()


@contextmanager
def client_of(scheduler: str | None) -> Iterator[Any]:
    if scheduler is None:
        yield None
        return
    distributed = import_extra("distributed", "cluster", "--scheduler")
    try:
        client = distributed.Client(scheduler, timeout=10)
    except (OSError, ValueError) as error:
        raise PdembedError(
            f"No Dask scheduler answers at {scheduler}. Check the address that it printed."
        ) from error
    with client:
        yield client
