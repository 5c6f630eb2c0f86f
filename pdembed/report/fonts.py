"""Give names in Chinese, or any other script, a font of this computer that has their characters."""

from collections.abc import Callable
from functools import cache, wraps
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def in_any_script[**Options](plot: Callable[Options, "Axes"]) -> Callable[Options, "Axes"]:
    """Make a plot's texts fall back on other fonts where their own lacks a character."""

    @wraps(plot)
    def with_fonts(*args: Options.args, **kwargs: Options.kwargs) -> "Axes":
        from matplotlib.font_manager import findfont
        from matplotlib.text import Text

        ax = plot(*args, **kwargs)
        for text in (own for own in ax.findobj(Text) if not own.get_text().isascii()):
            own = _characters(findfont(text.get_fontproperties()))
            lacking = {
                char for char in text.get_text() if ord(char) not in own and char.isprintable()
            }
            others = filter(None, map(_family_with, sorted(lacking)))
            text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *others])))
        return ax

    return with_fonts


@cache
def _characters(file: str) -> frozenset[int]:
    from matplotlib.ft2font import FT2Font

    try:
        font = FT2Font(file)
    except (OSError, RuntimeError):
        return frozenset()
    # A last-resort font has a box for every character.
    usable = font.scalable and "lastresort" not in font.family_name.replace(" ", "").lower()
    return frozenset(font.get_charmap() if usable else ())


@cache
def _font_files() -> list[str]:
    from matplotlib import font_manager

    # Matplotlib's own list is as old as its first run.
    files = {
        *font_manager.findSystemFonts(),
        *(own.fname for own in font_manager.fontManager.ttflist),
    }
    return sorted(
        files, key=lambda file: ("bold" in file.lower(), "sans" not in file.lower(), file)
    )


@cache
def _family_with(character: str) -> str | None:
    from matplotlib import font_manager

    if file := next((own for own in _font_files() if ord(character) in _characters(own)), None):
        font_manager.fontManager.addfont(file)
        return font_manager.get_font(file).family_name
    return None
