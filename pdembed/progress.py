"""The one progress bar."""

from typing import Any

from tqdm import tqdm


def progress_bar(progress: bool, **options: Any) -> tqdm:
    """Make a bar on standard error, which appears only once the work has taken a second.

    It is text in notebooks too, where tqdm's widget warns unless ipywidgets is installed.
    """
    return tqdm(disable=not progress, delay=1, mininterval=0.5, **options)
