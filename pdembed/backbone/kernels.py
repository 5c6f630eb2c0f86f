"""Linear maps and convolutions over frames: the one place that uses torch's private operators.

oneDNN's pre-packed weights and fused GELU are used where torch has them, and the public
operators everywhere else.
"""

import platform
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

_FUSED_OPERATORS = (
    "_linear_pointwise",
    "_reorder_linear_weight",
    "_convolution_pointwise",
    "_reorder_convolution_weight",
    "_is_mkldnn_bf16_supported",
)
_TYPICAL_FRAMES = 1024


def has_fused_operators() -> bool:
    return (
        platform.machine().lower() in ("x86_64", "amd64")
        and torch.backends.mkldnn.is_available()
        and all(hasattr(torch.ops.mkldnn, name) for name in _FUSED_OPERATORS)
    )


def cpu_has_bfloat16() -> bool:
    """Tell whether this CPU multiplies in bfloat16. oneDNN's emulation is slower than float32."""
    native = getattr(torch.cpu, "_is_avx512_bf16_supported", None)
    usable = getattr(torch.ops.mkldnn, "_is_mkldnn_bf16_supported", None)
    return bool(native and usable and native() and usable())


@dataclass(frozen=True)
class Placement:
    """Where the weights live, and the precision of the products."""

    device: torch.device
    dtype: torch.dtype

    @property
    def fuses(self) -> bool:
        if self.device.type != "cpu" or not has_fused_operators():
            return False
        return self.dtype == torch.float32 or (self.dtype == torch.bfloat16 and cpu_has_bfloat16())

    def put(self, weight: Tensor | None) -> Tensor | None:
        return None if weight is None else weight.to(self.device, self.dtype)


class Linear:
    """``(frames, inputs) -> (frames, outputs)``, optionally followed by GELU."""

    def __init__(
        self, weight: Tensor, bias: Tensor | None, placement: Placement, *, gelu: bool = False
    ) -> None:
        self._fuses, self._gelu, self._dtype = placement.fuses, gelu, placement.dtype
        self._weight, self._bias = weight.to(placement.device, self._dtype), placement.put(bias)
        if self._fuses:
            self._weight = torch.ops.mkldnn._reorder_linear_weight(self._weight, _TYPICAL_FRAMES)

    def __call__(self, frames: Tensor) -> Tensor:
        frames = frames.to(self._dtype)
        if self._fuses and len(frames) == 1:
            # oneDNN sums a lone row in another order, so a clip would differ with its company.
            return self(frames.repeat(2, 1))[:1]
        if self._fuses:
            return torch.ops.mkldnn._linear_pointwise(
                frames, self._weight, self._bias, *_activation(self._gelu)
            )
        out = functional.linear(frames, self._weight, self._bias)
        return functional.gelu(out) if self._gelu else out

    def minus(self, frames: Tensor, offset: Tensor) -> Tensor:
        """Take an offset from the bare product before it is rounded."""
        if self._fuses:
            return torch.ops.mkldnn._linear_pointwise.binary(
                frames, offset, self._weight, None, "sub"
            )
        return torch.addmm(offset, frames, self._weight.T, beta=-1)


class StridedConvolution:
    """An unpadded convolution over time, as a linear map of each window of frames.

    oneDNN's own convolution wants its weights laid out anew for other lengths and thread counts.
    """

    def __init__(
        self, weight: Tensor, bias: Tensor | None, placement: Placement, stride: int, *, gelu: bool
    ) -> None:
        _, inputs, kernel = weight.shape
        self._window, self._step = kernel * inputs, stride * inputs
        self._linear = Linear(weight.transpose(1, 2).flatten(1), bias, placement, gelu=gelu)

    def __call__(self, frames: Tensor) -> Tensor:
        return self._linear(frames.flatten().unfold(0, self._window, self._step).contiguous())


class GroupedConvolution:
    """An unpadded convolution over time, followed by GELU. On a CPU, keep to one length."""

    def __init__(self, weight: Tensor, bias: Tensor, placement: Placement, groups: int) -> None:
        self._fuses, self._groups, self._bias = placement.fuses, groups, placement.put(bias)
        self._weight = weight[:, :, None].to(placement.device, placement.dtype)
        self._weight = self._weight.contiguous(memory_format=torch.channels_last)
        self._packed: dict[tuple[int, int], Tensor] = {}

    def __call__(self, frames: Tensor) -> Tensor:
        image = frames[None, None].permute(0, 3, 1, 2)
        if self._fuses:
            geometry = [0, 0], [1, 1], [1, 1], self._groups
            if (key := (len(frames), torch.get_num_threads())) not in self._packed:
                self._packed[key] = torch.ops.mkldnn._reorder_convolution_weight(
                    self._weight, *geometry, list(image.shape)
                )
            out = torch.ops.mkldnn._convolution_pointwise(
                image, self._packed[key], self._bias, *geometry, *_activation(True)
            )
        else:
            out = functional.conv2d(image, self._weight, self._bias, groups=self._groups)
            out = functional.gelu(out)
        return out[0, :, 0].T


class LayerNorm:
    """Layer normalisation, always in float32."""

    def __init__(self, weight: Tensor, bias: Tensor, device: torch.device, eps: float) -> None:
        self._weight, self._bias = weight.to(device, torch.float32), bias.to(device, torch.float32)
        self._eps = eps

    def __call__(self, frames: Tensor) -> Tensor:
        shape = self._weight.shape
        return functional.layer_norm(frames.float(), shape, self._weight, self._bias, self._eps)


def _activation(gelu: bool) -> tuple[str, list[float], str]:
    return ("gelu", [], "none") if gelu else ("none", [], "")
