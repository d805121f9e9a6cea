"""The style of the pipeline's figures, and fonts for whatever a group or a data set is called."""

import logging
from functools import cache
from io import BytesIO
from pathlib import Path

import matplotlib
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager, get_font
from matplotlib.text import Text
from noto_cjk_sans_otc import FONT_PATH

from fairteach.report.text import in_ascii, printable

log = logging.getLogger(__name__)
fontManager.addfont(str(FONT_PATH))
FAMILIES = ["DejaVu Sans", "Noto Sans CJK JP"]
"""Both come with the extra `pipeline`. The second has Chinese and Korean too."""


@cache
def _family_with(char: str) -> str | None:
    """Find a font with this letter: one of ours, or else any but the last resort, of boxes."""
    fonts = [font for font in fontManager.ttflist if not font.name.startswith("Last Resort")]
    fonts.sort(key=lambda font: (font.name not in FAMILIES, font.name))
    for font in fonts:
        upright = font.style == "normal" and font.weight == 400
        if upright and get_font(font.fname).get_char_index(ord(char)):
            return font.name
    return None


def _drawable(text: str) -> str:
    text = "\n".join(map(printable, text.split("\n")))
    missing = {char for char in text if not char.isascii() and not _family_with(char)}
    spelt = "".join(in_ascii(char) if char in missing else char for char in text)
    if missing:
        log.warning("No installed font can draw `%s`, so a figure has `%s`.", text, spelt)
    return spelt


def make_legible(figure: Figure) -> None:
    """Give each text the fonts that it needs, and spell in ASCII what no font has."""
    for axis in figure.findobj(Axis):
        labels = [label.get_text() for label in axis.get_ticklabels()]
        drawable = [_drawable(label) for label in labels]
        if drawable != labels:
            axis.set_ticks(axis.get_ticklocs(), drawable)  # or drawing would bring the old back
    for text in figure.findobj(Text):
        text.set_text(_drawable(text.get_text()))
        needed = {_family_with(char) for char in text.get_text() if not char.isascii()}
        text.set_fontfamily([*FAMILIES, *sorted(filter(None, needed - set(FAMILIES)))])


STYLE = {
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "0.92",
    "legend.frameon": False,
    "font.family": FAMILIES,
    "font.size": 10,
    "text.parse_math": False,  # a group may be called $x$
    "figure.constrained_layout.use": True,
}
styled = matplotlib.rc_context(STYLE)  # type: ignore[arg-type]
"""Decorates a function that draws and saves figures."""
BLUE = "#0072B2"
RED = "#D55E00"


def save(figure: Figure, paths: list[Path]) -> None:
    """Write a figure to each path, in a form that does not depend on the date."""
    make_legible(figure)
    for path in paths:
        undated = {"CreationDate": None} if path.suffix == ".pdf" else None
        figure.savefig(path, dpi=140, metadata=undated)


def as_png(figure: Figure) -> bytes:
    """Return a figure as PNG."""
    make_legible(figure)
    png = BytesIO()
    figure.savefig(png, format="png", dpi=140)
    return png.getvalue()
