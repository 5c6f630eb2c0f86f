"""A checkpoint's tensors, read without transformers and turned into layers."""

import pickle
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from pdembed.backbone.checkpoint import Checkpoint
from pdembed.backbone.kernels import LayerNorm, Linear, Placement
from pdembed.errors import PdembedError

# torch's two generations of names for a normalised weight.
_OLD_NAMES = {
    "parametrizations.weight.original0": "weight_g",
    "parametrizations.weight.original1": "weight_v",
}
READ_ERRORS = (SafetensorError, pickle.UnpicklingError, RuntimeError, EOFError, OSError)


def damaged(checkpoint: Checkpoint, cause: str) -> PdembedError:
    return PdembedError(
        f"The weights of {checkpoint.identity.name} {cause}. "
        f"Delete {checkpoint.folder} and fetch the model again."
    )


class Weights:
    """The tensors of the bare model, whichever task head the checkpoint was saved with."""

    def __init__(self, checkpoint: Checkpoint, placement: Placement) -> None:
        self.config: dict[str, Any] = checkpoint.config
        self.placement = placement
        self._checkpoint = checkpoint
        self._tensors: dict[str, Tensor] = {}
        for file in checkpoint.weights:
            try:
                if file.suffix == ".safetensors":
                    tensors = load_file(file)
                else:
                    tensors = torch.load(file, map_location="cpu", weights_only=True)
            except READ_ERRORS as error:
                raise damaged(checkpoint, "cannot be read") from error
            for name, tensor in tensors.items():
                for new, old in _OLD_NAMES.items():
                    name = name.replace(new, old)
                name = name.removeprefix("model.").removeprefix(f"{self.config['model_type']}.")
                self._tensors[name] = tensor

    def __getitem__(self, name: str) -> Tensor:
        if name not in self._tensors:
            raise damaged(self._checkpoint, f"lack {name}")
        return self._tensors[name].float()

    def get(self, name: str) -> Tensor | None:
        return self[name] if name in self._tensors else None

    def linear(self, name: str, *, gelu: bool = False) -> Linear:
        return Linear(self[f"{name}.weight"], self[f"{name}.bias"], self.placement, gelu=gelu)

    def layer_norm(self, name: str, eps: float | None = None) -> LayerNorm:
        eps = eps or self.config.get("layer_norm_eps", 1e-5)
        return LayerNorm(self[f"{name}.weight"], self[f"{name}.bias"], self.placement.device, eps)
