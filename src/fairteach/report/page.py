"""What the notebooks show, and the page around them: one file, with no scripts and no links out."""

import json
from base64 import b64encode
from collections.abc import Mapping
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd
from IPython.display import HTML

from fairteach.methods import TITLES
from fairteach.report import tables
from fairteach.report.text import number, read_csv

STYLE = """
body { font: 16px/1.55 system-ui, sans-serif; color: #1c2126; background: white;
       max-width: 56rem; margin: 2rem auto; padding: 0 1rem }
h1 { line-height: 1.2 } h2 { margin-top: 2.2rem } a { color: #0067a3 } img { max-width: 100% }
figure { margin: 1.2rem 0; overflow-x: auto } figcaption { color: #525a63; font-size: .88rem }
table { border-collapse: collapse; margin-bottom: .5rem; font-size: .92rem;
        font-variant-numeric: tabular-nums }
th, td { text-align: left; padding: .25rem 1.2rem .25rem 0; border-bottom: 1px solid #dde1e5 }
th { border-bottom-color: #1c2126 } td { overflow-wrap: anywhere } pre { overflow-x: auto }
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
    for verdict in ("holds", "fails"):
        html = html.replace(f"<td>{verdict} (", f'<td><span class="{verdict}">{verdict}</span> (')
    return f"<figure>{html}<figcaption>{escape(caption)}</figcaption></figure>"


class Results:
    """One data set's stored results, as pieces of HTML."""

    def __init__(self, folder: str | Path, dataset: str) -> None:
        self.folder, self.dataset = Path(folder), dataset
        self.run: dict[str, Any] = json.loads(
            (self.folder / f"provenance/{dataset}.json").read_text()
        )
        self.params, self.title = self.run["params"], self.run["title"]

    def heading(self, subject: str) -> HTML:
        layout = self.params["dataset"]["layout"]
        features = ", ".join(map(_code, layout["features"]))
        text = (
            f"{self.run['data']['rows']:,} rows. The task is to predict {_code(layout['label'])} "
            f"from {features} and the group, {_code(layout['group'])}."
        )
        title = f"<h1>{escape(self.title)}: {escape(subject)}</h1>"
        return HTML(f'<a href="index.html">All reports</a>{title}{self.size_note()}<p>{text}</p>')

    def size_note(self) -> str:
        preset = self.params["preset"]
        small = (
            f'<p class="note">Made with the small {_code(preset)} preset: a first look only.</p>'
        )
        return "" if preset in ("default", "paper") else small

    def headline(self) -> HTML:
        rows = self._csv("tables/{}.csv").set_index("method")

        def result(method: str) -> str:
            gap, error = rows["gap"][method], rows["error"][method]
            return f"a gap of <b>{number(gap, 3)}</b> at <b>{100 * error:.1f} %</b> error"

        return HTML(
            f"<p>Trained on real rows alone, the classifier has {result('real')}. Taught by the "
            f"paper's teacher ({TITLES['gft']}) it has {result('gft')}, and with our tuned mix "
            f"{result('gft_tuned')}. On this many test rows, even a perfectly fair classifier "
            f"would show a gap of about {number(rows['noise_floor']['gft_tuned'], 3)}.</p>"
        )

    def table(self) -> HTML:
        about = self.title, self.params["preset"], self.params["criterion"]
        return HTML(table_html(*tables.results_table(self._csv("tables/{}.csv"), *about)))

    def claims(self) -> HTML:
        return HTML(table_html(*tables.claims_table(self._csv("tables/{}-claims.csv"))))

    def rates(self) -> HTML:
        return HTML(table_html(*tables.rates_table(self._csv("tables/{}-rates.csv"))))

    def quality(self) -> HTML:
        return HTML(table_html(*tables.generator_table(self._csv("counterfactuals/{}.csv"))))

    def mixes(self) -> HTML:
        mixes = pd.read_parquet(self.folder / f"training/{self.dataset}/mixes.parquet")
        return HTML(table_html(*tables.mixes_table(mixes)))

    def examples(self) -> HTML:
        seed = self.params["seeds"][0]
        rows = pd.read_parquet(self.folder / f"data/{self.dataset}/{seed}/examples.parquet")
        caption = f"The first test rows of each group in split {seed}. None was picked by hand."
        return HTML(table_html(rows.reset_index(allow_duplicates=True), caption))

    def figure(self, name: str, description: str) -> HTML:
        png = b64encode((self.folder / f"figures/{self.dataset}-{name}.png").read_bytes()).decode()
        return HTML(
            f'<figure><img alt="{escape(description)}" src="data:image/png;base64,{png}"></figure>'
        )

    def provenance(self) -> HTML:
        facts = {
            **self.run["code"],
            **{f"SHA-256 of {name}": value for name, value in self.run["data"]["sha256"].items()},
            **{name: "; ".join(values) for name, values in self.run["machines"].items()},
        }
        settings = pd.json_normalize(self.params).iloc[0].map(str).to_dict()
        return HTML(
            f"{_pairs(facts, 'Made with')}"
            f"<details><summary>All settings</summary>{_pairs(settings, 'Setting')}</details>"
        )

    def _csv(self, pattern: str) -> pd.DataFrame:
        return read_csv(self.folder / pattern.format(self.dataset))


def index(datasets: list[Results]) -> str:
    sections = [
        f"<h2>{escape(results.title)}</h2>{results.headline().data}<ul>"
        f'<li><a href="{results.dataset}-results.html">Results</a>: all methods, the verdict on '
        "each claim, each group's rates, and how the run was made</li>"
        f'<li><a href="{results.dataset}-training.html">Generator and teachers</a>: example '
        "counterfactuals, their quality, and what the teachers chose</li></ul>"
        for results in datasets
    ]
    introduction = (
        "<h1>Generative Fairness Teaching</h1><p>A classifier often makes different mistakes for "
        "different groups of people. The <i>gap</i> measures by how much; 0 is equal treatment. "
        "Here a generator rewrites each training row as it might have been in another group, and "
        "a teacher decides which version the classifier learns from. These reports show whether "
        "that narrows the gap, and what it costs in error.</p>"
    )
    return document("fairteach reports", introduction + datasets[0].size_note() + "".join(sections))


def _code(text: str) -> str:
    return f"<code>{escape(text)}</code>"


def _pairs(values: Mapping[Any, Any], name: str) -> str:
    return table_html(pd.DataFrame(list(values.items()), columns=[name, "Value"]))
