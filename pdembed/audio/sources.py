"""Open an audio file as a stream of sample blocks. FFmpeg tells the format and decodes it."""

import io
import re
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from pdembed.errors import PdembedError

MAX_HOURS = 3
MIN_RATE, MAX_RATE = 1_000, 768_000
#: A smaller file is quickly read to its real end, so its header need not be believed.
LARGE_BYTES = 1 << 26

_BLOCK_FRAMES = 1 << 17
# With no protocol allowed, a playlist can open neither a URL nor a second file.
_OPTIONS = {"protocol_whitelist": "none"}
# Of the other formats, FFmpeg guesses the length from a bit rate or from the file's size.
_STATE_THEIR_LENGTH = ("flac", "mov", "aiff", "au", "caf", "w64", "matroska", "nistsphere")
# What recorders that write to a pipe put where the length belongs.
_UNKNOWN_SIZES = (0, 0xFFFFFFFF, 0x7FFFFFFF, 0x7FFFF000, 0x80000000)
_SAMPLE_TYPES = {"u8": "u1", "s16": "i2", "s32": "i4", "s64": "i8", "flt": "f4", "dbl": "f8"}


class UnusableAudio(PdembedError):
    """A recording gives no clip. The message is a short reason, and never holds the path."""


def check_duration(seconds: float) -> None:
    """Refuse a length past the limit."""
    if seconds > MAX_HOURS * 3600:
        raise UnusableAudio(
            f"too long: {seconds / 3600:,.1f} hours or more, and the limit is {MAX_HOURS} hours"
        )


class Source:
    """An audio file. Its facts are known once `blocks` has given its first block.

    Attributes
    ----------
    rate, channels : int
    promised : float
        The seconds that its header states; 0 if it states none.
    container : str
        FFmpeg's name for the format.
    """

    def __init__(self, path: Path) -> None:
        try:
            status = path.stat()  # From Python 3.14, `is_file` hides a lack of permission.
        except (FileNotFoundError, NotADirectoryError, ValueError):
            raise UnusableAudio("file not found") from None
        if not stat.S_ISREG(status.st_mode):
            raise UnusableAudio("not a file")
        if not status.st_size:
            raise UnusableAudio("empty file")
        self._path, self._size = path, status.st_size
        self.rate, self.channels, self.promised, self.container = 0, 0, 0.0, ""

    def blocks(self) -> Iterator[np.ndarray]:
        """Yield ``float32`` blocks of shape (frames, channels), from the start to the real end."""
        waiting: list[np.ndarray] = []
        held = total = 0
        for samples in self._samples():
            if waiting and samples.dtype != waiting[0].dtype:
                yield _as_float(waiting)
                waiting, held = [], 0
            waiting.append(samples)
            held, total = held + len(samples), total + len(samples)
            if held >= _BLOCK_FRAMES:
                check_duration(total / self.rate)
                yield _as_float(waiting)
                waiting, held = [], 0
        if not total:
            raise UnusableAudio("holds no samples")
        check_duration(total / self.rate)
        if waiting:
            yield _as_float(waiting)

    def _samples(self) -> Iterator[np.ndarray]:
        self.promised, start = 0.0, 0
        while start < self._size:
            with self._opened(start) as (file, packets):
                first = next(packets, None)
                if first is None or not first.size:
                    return
                chunk = self._data_chunk(start, first.pos)
                self._note_length(file, first.stream, chunk)
                if not chunk.understated:
                    yield from self._decoded(_within(chain([first], packets), chunk))
            if chunk.understated:
                with self._opened(start, ignore_length="1") as (_, packets):
                    yield from self._decoded(packets)
            start = chunk.next_file or self._size

    @contextmanager
    def _opened(self, start: int, **options: str) -> Iterator[tuple[Any, Iterator[Any]]]:
        import av

        if self._bytes_at(start + 8, 4) == b"WAVE":  # Only a matter of speed.
            options |= {"max_size": str(1 << 17), "max_probe_packets": "1"}
        with _Nameless(self._path, start) as raw:
            try:
                file = av.open(
                    raw, container_options=_OPTIONS | options,
                    buffer_size=1 << 16,
                )  # fmt: skip
            except av.FFmpegError:
                raise UnusableAudio(self._why_unreadable()) from None
            with file:
                if not file.streams.audio:
                    raise UnusableAudio("not audio: it holds no audio track")
                self.container = file.format.name.partition(",")[0]
                yield file, _packets(file)

    def _why_unreadable(self) -> str:
        if self._bytes_at(0, 23) == b"version https://git-lfs":
            return "a Git LFS pointer, not the recording: run git lfs pull"
        return "not audio, or so damaged or truncated that it cannot be opened"

    def _bytes_at(self, position: int, count: int) -> bytes:
        with self._path.open("rb") as file:
            file.seek(position)
            return file.read(count)

    def _data_chunk(self, start: int, position: int | None) -> "_Chunk":
        """Compare the size that stands before a WAV's or NSP's samples with what follows them."""
        if self.container not in ("wav", "nsp") or not position or position < 8:
            return _Chunk()
        header = self._bytes_at(start + position - 8, 8)
        size = int.from_bytes(header[4:], "little")
        plain = self._bytes_at(start, 4) != b"RIFX" and header.startswith((b"data", b"SD"))
        if size in _UNKNOWN_SIZES or not plain:
            return _Chunk()
        if self.container == "nsp":  # A second channel may follow the first.
            return _Chunk(size, ends_there=True)
        end = start + position + size + size % 2
        after = self._bytes_at(end, 8)
        if after.startswith(b"RIFF"):  # Browsers join a recording's parts like this.
            return _Chunk(size, next_file=end)
        is_chunk = re.match(rb"[\w ]{4}", after) and (
            int.from_bytes(after[4:], "little") <= self._size - end
        )
        is_tag = after.startswith((b"ID3", b"TAG")) or self._size - end < 1024
        return _Chunk(size, understated=not is_chunk and not is_tag)

    def _note_length(self, file: Any, stream: Any, chunk: "_Chunk") -> None:
        seconds = (file.duration or 0) / 1e6
        if stream.duration:
            seconds = float(stream.duration * stream.time_base)
        if self._size > LARGE_BYTES:
            check_duration(seconds)
        # Only an MP3 with a length header tells the decoder to skip its first samples.
        if self.container in _STATE_THEIR_LENGTH or (self.container == "mp3" and stream.start_time):
            self.promised += seconds
        else:
            self.promised += chunk.size * 8 / (stream.codec_context.bit_rate or np.inf)

    def _decoded(self, packets: Iterator[Any]) -> Iterator[np.ndarray]:
        import av

        damaged = decoded = False
        for packet in packets:
            try:
                frames = packet.decode()
            except av.FFmpegError:  # Such as the tag between two joined MP3s.
                damaged = True
                continue
            for frame in frames:
                decoded = True
                yield self._checked(frame)
        if damaged and not decoded:
            raise UnusableAudio("damaged: none of it can be decoded")

    def _checked(self, frame: Any) -> np.ndarray:
        shape = frame.sample_rate, frame.layout.nb_channels
        if not self.rate:
            self.rate, self.channels = shape
            if not MIN_RATE <= self.rate <= MAX_RATE:
                raise UnusableAudio(
                    f"sample rate of {self.rate:,} Hz is outside the limits of "
                    f"{MIN_RATE:,} to {MAX_RATE:,} Hz"
                )
        if shape != (self.rate, self.channels):
            raise UnusableAudio("its rate or channels change midway")
        kind = _SAMPLE_TYPES[frame.format.name.removesuffix("p")]
        if frame.format.is_planar and self.channels > 1:
            planes = frame.planes[: self.channels]
            return np.column_stack([np.frombuffer(own, kind, frame.samples) for own in planes])
        values = np.frombuffer(frame.planes[0], kind, frame.samples * self.channels)
        return values.reshape(-1, self.channels)


@dataclass(frozen=True)
class _Chunk:
    size: int = 0  # The bytes of samples that the header states.
    ends_there: bool = False  # FFmpeg would read on past them.
    understated: bool = False  # Samples follow, as after a recorder's crash.
    next_file: int = 0


def _packets(file: Any) -> Iterator[Any]:
    import av

    try:
        yield from file.demux(file.streams.audio[0])
    except (av.FFmpegError, IndexError):  # What came before the damage is still good.
        return


def _within(packets: Iterator[Any], chunk: _Chunk) -> Iterator[Any]:
    import av

    left = chunk.size if chunk.ends_there else np.inf
    for packet in packets:
        if packet.size > left:
            last = av.Packet(bytes(packet)[: int(left)])
            last.stream = packet.stream
            yield last
            return
        left -= packet.size
        yield packet


def _as_float(parts: list[np.ndarray]) -> np.ndarray:
    kind = parts[0].dtype
    with np.errstate(over="ignore", invalid="ignore"):  # Refused later, as not finite.
        block = np.concatenate(parts, dtype=np.float32, casting="unsafe")
    if kind.kind == "u":
        block -= 128
    if kind.kind != "f":
        block *= np.float32(2.0 ** (1 - 8 * kind.itemsize))
    return block


class _Nameless(io.RawIOBase):
    """A file from some offset on, without the name from which FFmpeg would guess its format."""

    def __init__(self, path: Path, start: int) -> None:
        self._file, self._start = path.open("rb", buffering=0), start
        self._file.seek(start)

    def read(self, size: int = -1) -> bytes:
        return self._file.read(size)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        try:
            return self._file.seek(offset + (0 if whence else self._start), whence) - self._start
        except OSError:  # FFmpeg expects -1, and PyAV would print the error.
            return -1

    def tell(self) -> int:
        return self._file.tell() - self._start

    def close(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()
        super().close()
