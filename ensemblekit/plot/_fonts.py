"""Fallback fonts for characters that Matplotlib's font lacks, such as Chinese. No rcParams are changed.

Fonts are chosen by the characters that they have. A list of font names would not do, because systems name their
Chinese, Japanese and Korean fonts in too many ways.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, lru_cache

from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.ft2font import FT2Font
from matplotlib.text import Text


def add_fallback_fonts(ax: Axes) -> None:
    """Let each label of the figure fall back on installed fonts for the characters that its font lacks."""
    texts = [text for text in ax.figure.findobj(Text) if not text.get_text().isascii()]
    missing: set[str] = set()
    for text in texts:
        font = font_manager.get_font(font_manager.findfont(text.get_fontproperties()))
        missing |= _missing_from(font, text.get_text().replace("\n", ""))
    if not missing:
        return
    fallbacks = families_with(frozenset(missing))
    first_ticks = ax.get_xticklabels()[:1] + ax.get_yticklabels()[:1]  # ticks that are made later copy their font
    for text in texts + first_ticks:
        families = dict.fromkeys([*text.get_fontfamily(), *fallbacks])
        text.set_fontfamily(list(families))


@lru_cache(maxsize=64)
def families_with(characters: frozenset[str]) -> list[str]:
    """Installed font families that together cover as many of these characters as possible."""
    families = []
    missing = set(characters)
    for family, font in _installed_fonts():
        still_missing = _missing_from(font, missing)
        if still_missing != missing:
            families.append(family)
        missing = still_missing
        if not missing:
            break
    return families


def _missing_from(font: FT2Font, characters: Iterable[str]) -> set[str]:
    return {character for character in characters if not font.get_char_index(ord(character))}


def _installed_fonts() -> Iterator[tuple[str, FT2Font]]:
    """The upright fonts with their family names, the regular and sans-serif ones first."""
    _register_new_fonts()
    for entry in sorted(font_manager.fontManager.ttflist, key=_preference):
        if entry.style == "normal" and "Resort" not in entry.name:  # Last Resort draws every character as a box
            with suppress(OSError, RuntimeError):  # the file was removed after Matplotlib listed it
                yield entry.name, FT2Font(entry.fname)


def _preference(entry: font_manager.FontEntry) -> tuple[bool, bool, str]:
    regular = entry.weight in (400, "normal")
    sans_serif = "Sans" in entry.name or "Hei" in entry.name
    return not regular, not sans_serif, entry.name


@cache
def _register_new_fonts() -> None:
    """Matplotlib lists the fonts only on its first run, so it misses those that were installed later."""
    known = {entry.fname for entry in font_manager.fontManager.ttflist}
    for path in sorted(set(font_manager.findSystemFonts()) - known):
        with suppress(OSError, RuntimeError):  # a font that Matplotlib cannot draw, such as coloured emoji
            font_manager.fontManager.addfont(path)
