"""What tells one backbone from another, in caches and in saved models."""

from dataclasses import dataclass, field
from typing import Any

from pdembed.errors import PdembedError, listing

DEFAULT_BACKBONE = "facebook/wav2vec2-base-960h"
STATS = ("mean", "std")
MODEL_TYPES = ("wav2vec2", "hubert", "wavlm")
MAX_LAYERS = 62  # A cache keeps a vector's layers in a 64-bit mask.


@dataclass(frozen=True, kw_only=True)
class BackboneIdentity:
    """A checkpoint. Two are equal if they compute the same thing, whatever their names.

    Attributes
    ----------
    name : str
        The model hub's name for it, or its folder.
    revision : str
        The hub's commit; empty for a folder.
    fingerprint : str
        A hash of the weights and of the settings that shape the output.
    n_layers : int
        Transformer blocks. Layers run from 0, their input, to ``n_layers``.
    dim : int
        The width of a layer.
    """

    name: str = field(compare=False)
    revision: str = field(compare=False)
    fingerprint: str
    n_layers: int
    dim: int

    def __str__(self) -> str:
        return f"{self.name} ({(self.revision or self.fingerprint)[:8]})"


def refuse_other_models(name: str, config: dict[str, Any]) -> None:
    if config.get("model_type") not in MODEL_TYPES:
        raise PdembedError(
            f"The backbone {name} is of type {config.get('model_type')!r}. "
            f"Choose one of these types: {listing(MODEL_TYPES)}."
        )
    if config["num_hidden_layers"] > MAX_LAYERS:
        raise PdembedError(f"The backbone {name} has more than the limit of {MAX_LAYERS} layers.")
