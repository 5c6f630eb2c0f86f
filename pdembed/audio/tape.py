"""`Tape`: a signal of any length in a fixed amount of memory."""

import tempfile
import weakref
from collections.abc import Iterator

import numpy as np

# Nine minutes at 16 kHz. What is longer goes to a temporary file that has no name.
_BYTES_IN_MEMORY = 1 << 25
_BLOCK = 480 * 512  # A whole number of frames of 10, 20 or 30 ms.


class Tape:
    """``float32`` samples that are appended a block at a time, and then read by slices."""

    def __init__(self, samples: np.ndarray | None = None) -> None:
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._length = 0
        if samples is not None:
            self.append(samples)

    def append(self, block: np.ndarray) -> None:
        self._file.seek(4 * self._length)
        self._file.write(np.ascontiguousarray(block, np.float32).data)
        self._length += len(block)

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, span: slice) -> np.ndarray:
        start, stop, _ = span.indices(self._length)
        samples = np.empty(max(stop - start, 0), np.float32)
        self._file.seek(4 * start)
        self._file.readinto(samples.data)
        return samples


Signal = Tape | np.ndarray


def blocks_of(samples: Signal, start: int = 0, end: int | None = None) -> Iterator[np.ndarray]:
    """Yield consecutive blocks that end on frame boundaries."""
    end = len(samples) if end is None else end
    return (samples[at : min(at + _BLOCK, end)] for at in range(start, end, _BLOCK))
