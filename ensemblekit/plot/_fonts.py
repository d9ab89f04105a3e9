"""Labels in scripts that Matplotlib's font lacks, such as Chinese, without touching its global settings."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, lru_cache, wraps
from typing import ParamSpec

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text

Arguments = ParamSpec("Arguments")


def legible(plot: Callable[Arguments, Axes]) -> Callable[Arguments, Axes]:
    """The plot, with each label falling back on installed fonts for the characters that its own lacks."""

    @wraps(plot)
    def wrapped(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Axes:
        ax = plot(*args, **kwargs)
        texts = [text for text in ax.figure.findobj(Text) if not text.get_text().isascii()]
        if lacking := frozenset().union(*map(_lacking, texts)):
            for text in [*texts, *ax.get_xticklabels()[:1], *ax.get_yticklabels()[:1]]:  # new ticks copy the first
                text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *families_with(lacking)])))
        return ax

    return wrapped


def _lacking(text: Text) -> set[str]:
    font = font_manager.get_font(font_manager.findfont(text.get_fontproperties()))
    return {letter for letter in text.get_text() if letter != "\n" and not font.get_char_index(ord(letter))}


@lru_cache(maxsize=64)
def families_with(letters: frozenset[str]) -> list[str]:
    """Installed font families that between them have as many of these characters as any do."""
    families, missing = [], set(letters)
    for name, font in _fonts():
        if found := {letter for letter in missing if font.get_char_index(ord(letter))}:
            families.append(name)
            if not (missing := missing - found):
                break
    return families


def _fonts() -> Iterator[tuple[str, FT2Font]]:
    """Upright fonts, the regular and sans-serif ones first. Last Resort has every character, as a box."""
    _add_new_fonts()
    entries = [e for e in font_manager.fontManager.ttflist if e.style == "normal" and "Resort" not in e.name]
    entries.sort(key=lambda e: (e.weight not in (400, "normal"), "Sans" not in e.name and "Hei" not in e.name, e.name))
    for entry in entries:
        with suppress(OSError, RuntimeError):  # it has been removed since it was listed
            yield entry.name, FT2Font(entry.fname)


@cache
def _add_new_fonts() -> None:
    """Matplotlib lists the fonts once, on its first run, and so misses the one installed to cure the boxes."""
    for path in sorted(set(font_manager.findSystemFonts()) - {e.fname for e in font_manager.fontManager.ttflist}):
        with suppress(OSError, RuntimeError):  # a kind that it cannot draw, such as coloured emoji
            font_manager.fontManager.addfont(path)
