"""Open an audio file of any supported format as a stream of sample blocks."""

import io
import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from pdembed.errors import PdembedError, import_extra

MAX_HOURS = 3
MIN_RATE, MAX_RATE = 1_000, 768_000

_BLOCK_VALUES = 1 << 18
# Naming the container stops FFmpeg from probing, and so from following a playlist.
_PHONE_CONTAINERS = {
    "mov": rb"....ftyp",
    "amr": rb"#!AMR",
    "matroska": rb"\x1a\x45\xdf\xa3",
    "asf": rb"\x30\x26\xb2\x75",
    "aac": rb"\xff[\xf0\xf1\xf8\xf9]",
}
# libsndfile reads most cut-off files without complaint, and says so only in its log.
_SHORT_DATA = re.compile(
    r"^\s*(?:data|SSND|Data Size|riff|Riff size)\s*: (\d+) \(should be (\d+)\)", re.MULTILINE
)
# What recorders that write to a pipe put where the length belongs.
_UNKNOWN_SIZES = (0xFFFFFFFF, 0x7FFFFFFF, 0x7FFFF000, 0x80000000)
_UNKNOWN_FRAMES = 2**63 - 1


class UnusableAudio(PdembedError):
    """A recording gives no clip. The message is a short reason, and never holds the path."""


@dataclass(frozen=True)
class Source:
    """An audio file whose header has been read."""

    rate: int
    channels: int
    frames: int  # as the header claims; 0 if it does not say
    blocks: Callable[[], Iterator[np.ndarray]]  # float32 (frames, channels), from the start


def open_source(path: Path) -> Source:
    """Read a file's header. The format is told from the content, not from the name."""
    try:
        mode = path.stat().st_mode  # From Python 3.14, `is_file` hides a lack of permission.
    except (FileNotFoundError, NotADirectoryError, ValueError):
        raise UnusableAudio("file not found") from None
    if not stat.S_ISREG(mode):
        raise UnusableAudio("not a file")
    with path.open("rb") as file:
        magic = file.read(12)
    if not magic:
        raise UnusableAudio("empty file")
    container = next((k for k, v in _PHONE_CONTAINERS.items() if re.match(v, magic, re.S)), None)
    if container:
        source = _open_phone(path, container)
    elif magic.startswith(b"FORMDS16"):
        source = _open_nsp(path)
    else:
        source = _open_soundfile(path)
    check_duration(source.frames / max(source.rate, 1))
    if not MIN_RATE <= source.rate <= MAX_RATE:
        raise UnusableAudio(
            f"sample rate of {source.rate:,} Hz is outside the limits of "
            f"{MIN_RATE:,} to {MAX_RATE:,} Hz"
        )
    return source


def check_duration(seconds: float) -> None:
    """Refuse a length past the limit."""
    if seconds > MAX_HOURS * 3600:
        raise UnusableAudio(
            f"too long: claims {seconds / 3600:,.1f} hours, and the limit is {MAX_HOURS} hours"
        )


def _truncated(share: float) -> UnusableAudio:
    return UnusableAudio(
        f"truncated: holds {int(100 * share)}% of the audio that its header claims"
    )


class _Unmeasured(io.FileIO):
    """A file that hides its size from the MP3 decoder, which then counts its frames.

    Given a size and no length header, it guesses the length from the first frame's bit rate, and
    libsndfile stops there. libsndfile itself asks for the size before it reads anything.
    """

    _was_read = False

    def readinto(self, buffer: Any) -> int:
        self._was_read = True
        return super().readinto(buffer)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        hidden = whence == os.SEEK_END and self._was_read
        return super().seek(0) if hidden else super().seek(offset, whence)


def _open_soundfile(path: Path) -> Source:
    import soundfile

    class Stream(soundfile.SoundFile):
        # Otherwise soundfile seeks after each read, which fails on a FLAC of unknown length.
        def seekable(self) -> bool:
            return False

    # Bytes, since soundfile cannot encode every name that the disk holds.
    name = path if os.name == "nt" else os.fsencode(path)

    @contextmanager
    def opened() -> Iterator[Stream]:
        with (
            _Unmeasured(path) if container == "MP3" else nullcontext(name) as raw,
            Stream(raw) as file,
        ):
            yield file

    try:
        with Stream(name) as file:
            rate, channels, frames = file.samplerate, file.channels, file.frames
            container, log = file.format, file.extra_info
        if container == "MP3":
            with opened() as file:
                frames = file.frames
    except (soundfile.SoundFileError, TypeError):  # TypeError: a headerless file named .raw
        container = "RAW"
    if container == "RAW":  # any bytes at all, which libsndfile takes for audio from their name
        raise UnusableAudio("not audio, or in a format that cannot be read")
    frames = 0 if frames == _UNKNOWN_FRAMES else frames
    if sizes := _SHORT_DATA.search(log):
        claimed, held = map(int, sizes.groups())
        if claimed not in _UNKNOWN_SIZES and held < claimed - 1:  # less a pad byte
            check_duration(frames / rate * claimed / max(held, 1))
            raise _truncated(held / claimed)
    if "lacks an end-of-stream" in log and "Junk after the last page" in log:
        raise UnusableAudio("truncated: its last Ogg page is cut off")

    def blocks() -> Iterator[np.ndarray]:
        # No larger than the file: libsndfile fills what is left of a block with zeros.
        read, size = 0, min(_BLOCK_VALUES // channels, frames or _BLOCK_VALUES)
        try:
            with opened() as file:
                while len(block := file.read(size, "float32", always_2d=True)):
                    read += len(block)
                    yield block
        except soundfile.SoundFileError:
            raise UnusableAudio("truncated or damaged: decoding failed") from None
        # Encoders and editors leave an MP3's length header a little out.
        if read < frames * (0.9 if container == "MP3" else 1):
            raise _truncated(read / frames)

    return Source(rate, channels, frames, blocks)


def _open_nsp(path: Path) -> Source:
    import nspfile

    try:
        # Channel B, where there is one, is usually the electroglottograph.
        rate, samples = nspfile.read(str(path), channels="a")[:2]
    except (ValueError, RuntimeError, MemoryError):
        raise UnusableAudio("truncated or damaged NSP file") from None

    def blocks() -> Iterator[np.ndarray]:
        for start in range(0, len(samples), _BLOCK_VALUES):
            yield samples[start : start + _BLOCK_VALUES] / np.float32(32768)

    return Source(rate, 1, len(samples), blocks)


def _open_phone(path: Path, container: str) -> Source:
    try:
        av = import_extra("av", "phone", "This format")
    except PdembedError as error:
        raise UnusableAudio(str(error)) from None

    def decoded() -> Iterator[tuple[Any, Any]]:
        try:
            with path.open("rb") as raw, av.open(raw, format=container) as file:
                if not file.streams.audio:
                    raise UnusableAudio("holds no audio track")
                stream = file.streams.audio[0]
                for frame in file.decode(stream):
                    yield stream, frame
        except (av.FFmpegError, UnicodeError):
            raise UnusableAudio("truncated or damaged: decoding failed") from None

    for stream, first in decoded():
        rate, layout = first.sample_rate, first.layout
        # Only MP4 states its length; for the others FFmpeg estimates one.
        stated = container == "mov" and stream.duration
        frames = int(stream.duration * stream.time_base * rate) if stated else 0
        break
    else:
        raise UnusableAudio("holds no samples")

    def blocks() -> Iterator[np.ndarray]:
        to_float = av.AudioResampler("fltp", layout, rate, frame_size=1 << 15)
        read = 0
        try:
            for _, frame in chain(decoded(), [(None, None)]):  # None flushes
                for block in to_float.resample(frame):
                    read += block.samples
                    yield block.to_ndarray().T
        except UnusableAudio:
            raise
        except ValueError:
            raise UnusableAudio("its rate or channels change midway") from None
        if read < frames - rate // 4:  # less the codec's priming samples
            raise _truncated(read / frames)

    return Source(rate, layout.nb_channels, frames, blocks)
