"""Pieces of a report, and the page around them: one file, with no scripts and no links out."""

import re
from base64 import b64encode
from html import escape
from pathlib import Path

import pandas as pd

STYLE = """
body { font: 16px/1.55 system-ui, sans-serif; color: #1c2126; background: white;
       max-width: 56rem; margin: 2rem auto; padding: 0 1rem }
h1 { line-height: 1.2 } h2 { margin-top: 2.2rem } a { color: #0067a3 } img { max-width: 100% }
figure { margin: 1.2rem 0; overflow-x: auto } figcaption { color: #525a63; font-size: .88rem }
table { border-collapse: collapse; margin-bottom: .5rem; font-size: .92rem;
        font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .25rem 1.2rem .25rem 0; border-bottom: 1px solid #dde1e5 }
th { border-bottom-color: #1c2126 } td { overflow-wrap: break-word } pre { overflow-x: auto }
.note { background: #fff4d6; padding: .6rem 1rem } .anchor-link { display: none }
.holds { color: #00694b; font-weight: 600 } .fails { color: #b03000; font-weight: 600 }
"""


def document(title: str, body: str) -> str:
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(title)}</title><style>{STYLE}</style></head><body>\n{body}\n</body></html>\n"
    )


def table_html(frame: pd.DataFrame, caption: str = "") -> str:
    with pd.option_context("display.max_colwidth", None):
        html = frame.to_html(index=False, border=0, float_format="{:g}".format)
    # A number stays on one line with its interval.
    html = re.sub(r"<td>(-?[\d.]+ [(±][^<]*)", r'<td style="white-space: nowrap">\1', html)
    for verdict in ("holds", "fails"):
        html = html.replace(f"<td>{verdict} (", f'<td><span class="{verdict}">{verdict}</span> (')
    return f"<figure>{html}<figcaption>{escape(caption)}</figcaption></figure>"


def image_html(png: Path | bytes, description: str) -> str:
    content = b64encode(png if isinstance(png, bytes) else png.read_bytes()).decode()
    return (
        f'<figure><img alt="{escape(description)}" src="data:image/png;base64,{content}"></figure>'
    )


def gallery(title: str, png: Path) -> str:
    """Figure 4, on a page of its own, so that the other reports hold no one's picture."""
    body = (
        f"<h1>{escape(title)}: counterfactual images</h1>"
        '<p class="note">This page holds images from the data set. Check its licence before you '
        "share it: that of CelebA does not allow it.</p>"
        "<p>Under each real image is what the generator makes of it when asked for another group. "
        "The group should change, and the label, the pose and the light should stay. None of the "
        "images was picked by hand, and the generator saw none of them in training.</p>"
    )
    return document(title, body + image_html(png, "Real images and their counterfactuals"))
