"""What tells one backbone from another, in caches and in saved models."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from pdembed.errors import PdembedError, listing

DEFAULT_BACKBONE = "facebook/wav2vec2-base-960h"
STATS = ("mean", "std")
MODEL_TYPES = ("wav2vec2", "hubert", "wavlm", "whisper")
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


def early_layers(stored: Sequence[int], n_layers: int) -> tuple[int, ...]:
    """Pick what heads read by default: 0-4, or a deeper backbone's first third; else the lowest."""
    highest = max(4, n_layers // 3, stored[0])
    return tuple(layer for layer in stored if layer <= highest)


def shape_of(config: dict[str, Any]) -> tuple[int, int]:
    """Return the number of blocks and their width."""
    if config["model_type"] == "whisper":
        return config["encoder_layers"], config["d_model"]
    return config["num_hidden_layers"], config["hidden_size"]


def refuse_other_models(name: str, config: dict[str, Any]) -> None:
    if config.get("model_type") not in MODEL_TYPES:
        raise PdembedError(
            f"The backbone {name} is of type {config.get('model_type')!r}. "
            f"Choose one of these types: {listing(MODEL_TYPES)}."
        )
    if shape_of(config)[0] > MAX_LAYERS:
        raise PdembedError(f"The backbone {name} has more than the limit of {MAX_LAYERS} layers.")
