"""Checking a cut by ear and by eye."""

from functools import partial
from os import PathLike
from pathlib import Path, PurePath
from typing import TYPE_CHECKING

import numpy as np

from pdembed.audio import SAMPLE_RATE
from pdembed.embeddings import Embeddings
from pdembed.report.figures import Figure, rendered
from pdembed.report.page import file_name
from pdembed.report.plots import plot_recording
from pdembed.saving import replacing, require_replaceable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MARK = "a clip cut by pdembed"
_POINTS = 2000


def save_clips(data: Embeddings, folder: str | PathLike[str], *, plots: bool = False) -> list[Path]:
    """Write what was embedded of each row as a 16 kHz WAV file, and return the files.

    Each is named by its row's number and its recording. With ``plots``, `plot_clip`'s picture goes
    beside it. Only files from an earlier call are replaced.
    """
    import soundfile

    sources = data.meta["path"].tolist()
    names = (
        f"{row:0{len(str(len(data)))}}_{file_name(PurePath(str(path)).stem.lower())}.wav"
        for row, path in enumerate(sources)
    )
    files = [Path(folder).expanduser() / name for name in names]
    for file in [*files, *(own.with_suffix(".png") for own in files if plots)]:
        same_name = (
            [path for path in sources if str(path).endswith(file.name)] if file.exists() else ()
        )
        require_replaceable(
            file, "a clip from pdembed", lambda start: _MARK.encode() in start, same_name
        )
    for row, file in enumerate(files):
        clip = data.cut(row)
        with (
            replacing(file, "Choose another folder.") as stream,
            soundfile.SoundFile(stream, "w", SAMPLE_RATE, 1, "FLOAT", format="WAV") as sound,
        ):
            sound.comment = _MARK
            for window in clip.windows():
                sound.write(window)
        if plots:
            png = rendered(
                Figure("", "", [partial(plot_clip, data, row)], size=(8, 2.6), left=0.3), _MARK
            )[0]
            with replacing(file.with_suffix(".png"), "Choose another folder.") as stream:
                stream.write(png)
    return files


def plot_clip(data: Embeddings, row: int = 0, *, ax: "Axes | None" = None) -> "Axes":
    """Draw a row's recording, with bars under its speech and under the part that was embedded."""
    clip = data.cut(row)
    samples, step = clip.source.samples, max(len(clip.source.samples) // _POINTS, 1)
    starts = np.arange(0, len(samples), step)
    peaks = np.array([np.abs(samples[start : start + step]).max() for start in starts])
    marked = {"speech": clip.seconds(clip.speech.stretches), "embedded": clip.seconds(clip.pieces)}
    title = PurePath(data.meta["path"].iloc[row]).name
    return plot_recording(
        peaks / peaks.max(), clip.source.start + starts / SAMPLE_RATE, marked, title=title, ax=ax
    )
