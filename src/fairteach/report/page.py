"""What the notebooks show, and the index page."""

import json
from collections.abc import Mapping
from html import escape
from pathlib import Path
from typing import Any

import pandas as pd
from IPython.display import HTML

from fairteach.baselines.registry import METHODS
from fairteach.report import frontier, tables
from fairteach.report.html import document, image_html, table_html
from fairteach.report.text import number, read_csv


class Results:
    """One data set's stored results, as pieces of HTML."""

    def __init__(self, folder: str | Path, dataset: str, with_frontier: bool = False) -> None:
        self.folder, self.dataset, self.with_frontier = Path(folder), dataset, with_frontier
        self.run: dict[str, Any] = json.loads(
            (self.folder / f"provenance/{dataset}.json").read_text()
        )
        self.params, self.title = self.run["params"], self.run["title"]
        self.about = tables.About.read(self.folder / f"tables/{dataset}-about.json")

    def heading(self, subject: str, indexed: bool) -> HTML:
        about, entry = self.about, self.params["dataset"]
        task = entry["layout"] or entry["images"]
        groups = [task["group"]] if isinstance(task["group"], str) else task["group"]
        label, group = _code(task["label"]), " and ".join(map(_code, groups))
        if about.images:
            subset = f", <b>a subset</b> of all {about.subset_of:,}" if about.subset_of else ""
            text = (
                f"{about.rows:,} images{subset}. The task is to predict {label} from the image "
                f"alone, at {about.images['side']} pixels a side. The groups are given by {group}."
            )
        else:
            features = ", ".join(map(_code, self.run["data"]["features"]))
            joint = (
                ". The student never sees the group," if task["hide_group"] else " and the group,"
            )
            text = f"{about.rows:,} rows. The task is to predict {label} from {features}"
            text += f"{joint} {group}."
        links = ['<a href="index.html">All reports</a>'] * indexed + _links(self.dataset)
        title = f"<h1>{escape(self.title)}: {escape(subject)}</h1>"
        return HTML(f"<nav>{' · '.join(links)}</nav>{title}{self.size_note()}<p>{text}</p>")

    def size_note(self) -> str:
        preset = self.params["preset"]
        small = (
            f'<p class="note">Made with the small {_code(preset)} preset: a first look only.</p>'
        )
        return "" if preset in ("default", "paper") else small

    def headline(self) -> HTML:
        rows = self._csv("tables/{}.csv").set_index("method")

        def result(method: str) -> str:
            gap, error = number(rows["gap"][method], 3), 100 * rows["error"][method]
            return f"a gap of <b>{gap}</b> at <b>{error:.1f} %</b> {self.about.error_name}"

        return HTML(
            f"<p>Trained on real rows alone, the classifier has {result('real')}. Taught by the "
            f"paper's teacher ({METHODS['gft'].title}) it has {result('gft')}, and with our tuned mix "
            f"{result('gft_tuned')}. On this many test rows, even a perfectly fair classifier "
            f"would show a gap of about {number(rows['noise_floor']['gft_tuned'], 3)}.</p>"
        )

    def table(self) -> HTML:
        return HTML(table_html(*tables.results_table(self._csv("tables/{}.csv"), self.about)))

    def claims(self) -> HTML:
        return HTML(table_html(*tables.claims_table(self._csv("tables/{}-claims.csv"), self.about)))

    def rates(self) -> HTML:
        return HTML(table_html(*tables.rates_table(self._csv("tables/{}-rates.csv"), self.about)))

    def quality(self) -> HTML:
        return HTML(
            table_html(*tables.generator_table(self._csv("counterfactuals/{}.csv"), self.about))
        )

    def mixes(self) -> HTML:
        mixes = pd.read_parquet(self.folder / f"training/{self.dataset}/mixes.parquet")
        return HTML(table_html(*tables.mixes_table(mixes, self.about)))

    def examples(self) -> HTML:
        seed = self.params["seeds"][0]
        rows = pd.read_parquet(self.folder / f"data/{self.dataset}/{seed}/examples.parquet")
        caption = f"The first test rows of each group in split {seed}. None was picked by hand."
        return HTML(table_html(rows.reset_index(allow_duplicates=True), caption))

    def figure(self, name: str, description: str) -> HTML:
        return HTML(image_html(self.folder / f"figures/{self.dataset}-{name}.png", description))

    def dynamics(self) -> HTML:
        claims = self._csv("tables/{}-dynamics.csv")
        return HTML(table_html(*tables.dynamics_table(claims, self.about.label)))

    def frontier(self) -> HTML:
        if not self.with_frontier:
            return HTML(f"<p>{_code('fairteach run frontier')} adds this section.</p>")
        runs, verdicts = self._csv("frontier/{}.csv"), self._csv("tables/{}-frontier.csv")
        return HTML(
            f"{self.figure('frontier', 'Error against gap over a range of tolerances').data}"
            f"{table_html(*frontier.verdict_table(verdicts, self.about))}"
            "<details><summary>Every point of the figure</summary>"
            f"{table_html(*frontier.points_table(runs, self.about))}</details>"
        )

    def gallery(self) -> HTML:
        path = f"private/{self.dataset}-images/by_group/figure-4.html"
        return HTML(
            f'<p><a href="../{path}">Figure 4, real and counterfactual images</a>, is a page of '
            f"its own, {_code(path)}. This report holds none of them, so it can be shared.</p>"
        )

    def provenance(self) -> HTML:
        facts = {
            **self.run["code"],
            **{f"SHA-256 of {name}": value for name, value in self.run["data"]["sha256"].items()},
            **{name: "; ".join(values) for name, values in self.run["machines"].items()},
        }
        notes = " ".join(self.run["data"].get("notes", []))
        settings = pd.json_normalize(self.params).iloc[0].map(str).to_dict()
        return HTML(
            f"<p>{escape(notes)}</p>{_pairs(facts, 'Made with')}"
            f"<details><summary>All settings</summary>{_pairs(settings, 'Setting')}</details>"
        )

    def _csv(self, pattern: str) -> pd.DataFrame:
        return read_csv(self.folder / pattern.format(self.dataset))


def _links(dataset: str) -> list[str]:
    pages = {"results": "Results", "training": "Generator and teachers"}
    return [f'<a href="{dataset}-{page}.html">{name}</a>' for page, name in pages.items()]


def index(datasets: list[Results], others: list[str], *, lecture: bool) -> str:
    """`others` were built by name, and may be older than this page."""
    sections = [
        f"<h2>{escape(results.title)}</h2>{results.headline().data}<ul>"
        f"<li>{_links(results.dataset)[0]}: all methods, the verdict on "
        "each claim, each group's rates, and how the run was made</li>"
        f"<li>{_links(results.dataset)[1]}: example "
        "counterfactuals, their quality, and what the teachers chose</li></ul>"
        for results in datasets
    ]
    sections += [
        f"<h2>{name}</h2><p>Built by name. {' · '.join(_links(name))}</p>" for name in others
    ]
    sections += [
        '<h2>Fairness in generative modelling</h2><p><a href="generative.html">The lecture\'s '
        "examples</a>: what it means for a generator to be fair, how to train for it, and why a "
        "classifier cannot be fair in every way at once.</p>"
    ] * lecture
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
