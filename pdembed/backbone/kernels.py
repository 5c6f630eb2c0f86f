"""Linear maps and convolutions over frames: the one place that uses torch's private operators.

oneDNN's pre-packed weights and fused GELU are used where torch has them, and the public
operators everywhere else.
"""

import math
import platform
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

_FUSED_OPERATORS = (
    "_linear_pointwise",
    "_reorder_linear_weight",
    "_is_mkldnn_bf16_supported",
)
_TYPICAL_FRAMES = 1024


def has_fused_operators() -> bool:
    return (
        platform.machine().lower() in ("x86_64", "amd64")
        and torch.backends.mkldnn.is_available()
        and all(hasattr(torch.ops.mkldnn, name) for name in _FUSED_OPERATORS)
    )


def cpu_has_int8() -> bool:
    """Tell whether this CPU multiplies int8 faster than float32."""
    has_operator = hasattr(torch.ops.onednn, "qlinear_pointwise")
    return (
        has_fused_operators()
        and has_operator
        and torch.backends.cpu.get_cpu_capability().startswith("AVX")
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
    #: Whether the transformer's products are in int8, and only the rest in ``dtype``.
    int8: bool = False

    @property
    def fuses(self) -> bool:
        if self.device.type != "cpu" or not has_fused_operators():
            return False
        if (
            self.dtype == torch.float32
        ):  # With AVX2, the public operators are up to 1.6 times as fast.
            return torch.backends.cpu.get_cpu_capability() == "AVX512"
        return self.dtype == torch.bfloat16 and cpu_has_bfloat16()

    def put(self, weight: Tensor | None) -> Tensor | None:
        return None if weight is None else weight.to(self.device, self.dtype)


class Linear:
    """``(frames, inputs) -> (frames, outputs)``, optionally followed by GELU."""

    def __init__(
        self, weight: Tensor, bias: Tensor | None, placement: Placement, *, gelu: bool = False
    ) -> None:
        self._fuses, self._gelu, self._dtype = placement.fuses, gelu, placement.dtype
        self._weight, self._bias = weight.to(placement.device, self._dtype), placement.put(bias)
        # Fewer rows are summed in another order, so a clip would differ with its company.
        self._fewest = 2 if self._fuses else 16 if placement.device.type == "cpu" else 0
        if self._fuses:
            self._weight = torch.ops.mkldnn._reorder_linear_weight(self._weight, _TYPICAL_FRAMES)

    def __call__(self, frames: Tensor) -> Tensor:
        frames = frames.to(self._dtype)
        if len(frames) < self._fewest:
            return self(functional.pad(frames, (0, 0, 0, self._fewest - len(frames))))[
                : len(frames)
            ]
        if self._fuses:
            return torch.ops.mkldnn._linear_pointwise(
                frames, self._weight, self._bias, *_activation(self._gelu)
            )
        out = functional.linear(frames, self._weight, self._bias)
        return torch.ops.aten.gelu_(out) if self._gelu else out

    def minus(self, frames: Tensor, offset: Tensor) -> Tensor:
        """Take an offset from the bare product before it is rounded."""
        if self._fuses:
            return torch.ops.mkldnn._linear_pointwise.binary(
                frames, offset, self._weight, None, "sub"
            )
        return torch.addmm(offset, frames, self._weight.T, beta=-1)


class ByteProduct:
    """A product with a weight in int8, which has a scale for each output."""

    def __init__(self, weight: Tensor) -> None:
        # Without VNNI, two neighbouring products are added in 16 bits, so they must fit together.
        first, second = weight[:, ::2], weight[:, 1::2]
        largest = torch.maximum(largest_of(weight), largest_of(first + second))
        self._scales, self._zeros = (
            largest.flatten() / 127,
            torch.zeros(len(weight), dtype=torch.int64),
        )
        rounded = torch.mul(weight, 127 / largest).round_().to(torch.int8)
        self._weight = torch.ops.onednn.qlinear_prepack(rounded, [_TYPICAL_FRAMES, weight.shape[1]])

    def __call__(self, rows: Tensor) -> Tensor:
        """Multiply ``uint8`` rows, in which 128 stands for zero, into float32."""
        weight = self._weight, self._scales, self._zeros
        return torch.ops.onednn.qlinear_pointwise(
            rows, 1.0, 128, *weight, None, 1.0, 0, torch.float32, *_activation(False)
        )


def largest_of(rows: Tensor) -> Tensor:
    """Return each row's greatest magnitude, as a column without zeros."""
    return torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True)).clamp_(min=1e-20)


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


class HalvingConvolution:
    """Winograd's convolution of width 3 and stride 2 in float32: five products for every six.

    Two neighbouring outputs share a frame, and so can share its product.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None, *, gelu: bool) -> None:
        self._first, self._middle, self._last = weight.permute(2, 1, 0).contiguous()
        self._ends, self._bias, self._gelu = self._first + self._last, bias, gelu

    def __call__(self, frames: Tensor) -> Tensor:
        out = frames.new_empty((len(frames) - 1) // 2, self._ends.shape[1])
        even, odd = out[::2], out[1::2]
        shared = frames[2::4][: len(even)]
        torch.mm(shared, self._ends, out=even)
        odd.copy_(even[: len(odd)])
        for own, outer, inner, weight in ((even, 0, 1, self._first), (odd, 4, 3, self._last)):
            own.addmm_(frames[outer::4][: len(own)] - shared[: len(own)], weight)
            own.addmm_(frames[inner::4][: len(own)], self._middle)
        out = out if self._bias is None else out.add_(self._bias)
        return torch.ops.aten.gelu_(out) if self._gelu else out


class GroupedConvolution:
    """A wide convolution over time, unpadded, through the FFT of tiles of twice its width."""

    def __init__(self, weight: Tensor, device: torch.device, groups: int) -> None:
        self._groups, self._size = groups, 2 * weight.shape[2]
        turns = (
            torch.outer(torch.arange(self._size // 2 + 1), torch.arange(weight.shape[2]))
            % self._size
        )
        angles = (turns * (2 * math.pi / self._size)).to(device)
        by_tap = weight.to(device).unflatten(0, (groups, -1)).permute(3, 0, 2, 1)
        real, imaginary = (own @ by_tap.flatten(1) for own in (angles.cos(), angles.sin()))
        self._spectra = torch.complex(real, imaginary).view(-1, *by_tap.shape[2:])

    def __call__(self, tiles: Tensor) -> Tensor:
        """``(tiles, 2 * kernel, channels) -> (tiles, kernel, channels)``, in float32."""
        spectra = torch.fft.rfft(tiles, dim=1).flatten(1).unflatten(1, (len(self._spectra), -1))
        mixed = torch.bmm(spectra.transpose(0, 1), self._spectra).transpose(0, 1)
        return torch.fft.irfft(mixed.reshape(len(tiles), -1, tiles.shape[2]), self._size, dim=1)[
            :, : self._size // 2
        ]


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
