"""What tells one backbone from another, in caches and in saved models."""

from dataclasses import dataclass, field

DEFAULT_BACKBONE = "facebook/wav2vec2-base-960h"
STATS = ("mean", "std")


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
