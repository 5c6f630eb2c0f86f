"""Several clips' frames end to end, and the steps that must keep the clips apart."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

# Beyond this many frames (20 s), a clip's whole table of attention scores is too large to hold.
_MOST_FRAMES_FOR_A_TABLE = 1000


def upload(array: np.ndarray, device: torch.device) -> Tensor:
    """Move an array to the device; to a GPU through pinned memory, without waiting."""
    tensor = torch.from_numpy(array)
    return (tensor.pin_memory() if device.type == "cuda" else tensor).to(device, non_blocking=True)


def spread(lengths: np.ndarray, room: np.ndarray) -> np.ndarray:
    """Give each frame's place when clip ``i`` has ``room[i]`` places, and fills the first."""
    spare = room - lengths
    return np.arange(lengths.sum()) + np.repeat(np.cumsum(spare) - spare, lengths)


class AttentionBias(NamedTuple):
    """A term for each attention score: its query's gate times a value for the key's distance."""

    gate: Tensor  # (frames, heads)
    by_distance: Tensor  # (heads, distances), from the most negative to the most positive

    def table(self, length: int) -> Tensor:
        """Return ``(heads, length, length)``, before the gates."""
        farthest = self.by_distance.shape[1] // 2
        distances = torch.arange(1 - length, length, device=self.gate.device).clamp(
            -farthest, farthest
        )
        return self.by_distance[:, distances + farthest].unfold(1, length, 1).flip(1)


class Packing:
    """Which frames of a batch belong to which clip."""

    def __init__(self, lengths: np.ndarray, device: torch.device) -> None:
        self.lengths, self.device = lengths, device
        self._bounds = upload(np.cumsum([0, *lengths], dtype=np.int32), device)
        self._frames = torch.arange(int(lengths.sum()), dtype=torch.int32, device=device)
        self._clip_of_frame = upload(np.repeat(np.arange(len(lengths)), lengths), device)

    def mean(self, frames: Tensor) -> Tensor:
        """Average each clip's frames."""
        return functional.embedding_bag(self._frames, frames, self._bounds[:-1], mode="mean")

    def middle(self, frames: Tensor) -> Tensor:
        """Pick each clip's middle frame."""
        return frames.index_select(0, (self._bounds[:-1] + self._bounds[1:]) // 2)

    def repeat(self, by_clip: Tensor) -> Tensor:
        """Give each frame its clip's row."""
        return by_clip.index_select(0, self._clip_of_frame)

    def centre(self, frames: Tensor) -> Tensor:
        """Take each clip's mean from its frames."""
        means = self.repeat(self.mean(frames))
        return torch.sub(frames, means, out=means)

    def pool(self, frames: Tensor) -> Tensor:
        """Return each clip's mean and standard deviation, as ``(2, clips, dim)``."""
        return torch.stack([self.mean(frames), self.mean(self.centre(frames).square_()).sqrt_()])

    def attend(
        self, query: Tensor, key: Tensor, value: Tensor, bias: AttentionBias | None = None
    ) -> Tensor:
        """Attend within each clip. All are ``(frames, heads, size)``; queries come scaled."""
        if self.device.type == "cpu":
            return self._attend_clip_by_clip(query, key, value, bias)
        if bias is None and _has_flash_attention(query):
            from torch.nn.attention.varlen import varlen_attn

            bounds, longest = self._bounds, int(self.lengths.max())
            out = varlen_attn(query, key, value, bounds, bounds, longest, longest, scale=1.0)
            assert isinstance(out, Tensor)
            return out
        return self._attend_masked(query, key, value, bias)

    def _attend_clip_by_clip(
        self, query: Tensor, key: Tensor, value: Tensor, bias: AttentionBias | None
    ) -> Tensor:
        lengths = self.lengths.tolist()
        out = torch.empty(query.shape, dtype=query.dtype)
        by_head = (part.transpose(0, 1).split(lengths, 1) for part in (query, key, value, out))
        gates = bias.gate.T.split(lengths, 1) if bias else ()
        for clip, (queries, keys, values, result) in enumerate(zip(*by_head, strict=True)):
            length = lengths[clip]
            terms = bias and bias.table(length).mul_(gates[clip][:, :, None]).to(query.dtype)[None]
            if not bias and query.dtype == torch.bfloat16 and length <= _MOST_FRAMES_FOR_A_TABLE:
                result.copy_(_attend_by_table(queries, keys, values))
            else:
                batch = queries[None], keys[None], values[None]
                result.copy_(functional.scaled_dot_product_attention(*batch, terms, scale=1.0)[0])
        return out

    def _attend_masked(
        self, query: Tensor, key: Tensor, value: Tensor, bias: AttentionBias | None = None
    ) -> Tensor:
        grid, is_frame, places = self._grid
        query, key, value = (part[grid].transpose(1, 2) for part in (query, key, value))
        mask = is_frame[:, None, None]
        if bias:
            terms = bias.gate[grid].transpose(1, 2)[..., None] * bias.table(grid.shape[1])
            mask = terms.masked_fill_(~mask, -torch.inf).to(query.dtype)
        out = functional.scaled_dot_product_attention(query, key, value, mask, scale=1.0)
        return out.transpose(1, 2).flatten(0, 1)[places]

    @cached_property
    def _grid(self) -> tuple[Tensor, Tensor, Tensor]:
        """Lay the clips out in equal rows: each cell's frame, whether it is real, and back."""
        columns, lengths = np.arange(self.lengths.max()), self.lengths[:, None]
        frames = np.cumsum(lengths, axis=0) - lengths + np.minimum(columns, lengths - 1)
        is_frame = columns < lengths
        places = upload(np.flatnonzero(is_frame), self.device)
        return upload(frames, self.device), upload(is_frame, self.device), places


def _attend_by_table(query: Tensor, key: Tensor, value: Tensor) -> Tensor:
    """Attend with two products: twice as fast in bfloat16 as torch's own attention on a CPU.

    Lengths are rounded up, with the spare keys masked, so that few kernels need compiling.
    """
    length = query.shape[1]
    query, key, value = (functional.pad(x, (0, 0, 0, -length % 16)) for x in (query, key, value))
    scores = torch.bmm(query, key.transpose(1, 2))
    scores[:, :, length:] = -torch.inf
    return torch.bmm(scores.softmax(-1), value)[:, :length]


def _has_flash_attention(query: Tensor) -> bool:
    return (
        query.is_cuda
        and torch.version.hip is None  # AMD cards report a capability too, but most lack it.
        and query.dtype != torch.float32
        and query.shape[-1] % 8 == 0
        and torch.backends.cuda.is_flash_attention_available()
        and torch.cuda.get_device_capability(query.device) >= (8, 0)
    )
