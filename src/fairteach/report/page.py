"""What the notebooks show, and the index page."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from IPython.display import HTML

from fairteach.baselines.registry import METHODS, judged
from fairteach.data.output import read_csv
from fairteach.pipeline.evaluation.scores import widest_rate
from fairteach.pipeline.paper import frontier, tables
from fairteach.pipeline.paper.about import About
from fairteach.report.render import Captioned, macros, render
from fairteach.report.text import RATES, number

PARTS = macros("parts.html")


class Results:
    """One data set's stored results, as pieces of HTML."""

    def __init__(self, folder: str | Path, dataset: str, with_frontier: bool = False) -> None:
        self.folder, self.dataset, self.with_frontier = Path(folder), dataset, with_frontier
        self.run: dict[str, Any] = json.loads(
            (self.folder / f"provenance/{dataset}.json").read_text()
        )
        self.params, self.title = self.run["params"], self.run["title"]
        about = About.read(self.folder / f"tables/{dataset}-about.json")
        self.about = replace(about, seeds=len(self.params["seeds"]))
        task = self.params["dataset"]["layout"] or self.params["dataset"]["images"]
        self._label = task["label"]
        self._columns = [task["group"]] if isinstance(task["group"], str) else task["group"]
        self._pieces = macros("results.html", show=self, number=number)

    def heading(self, subject: str, indexed: bool) -> HTML:
        return piece(self._pieces.heading(subject, indexed, self._label, self._columns))

    def size_note(self) -> str:
        return self._pieces.size_note()

    def headline(self) -> HTML:
        rows = self._csv("tables/{}.csv").set_index("method").to_dict("index")
        rates = self._csv("tables/{}-rates.csv")
        rates["group"] = rates["group"].map(self._in_words)
        shown = {method: rows[method] for method in ["real", *judged(rows)]}
        for method, row in shown.items():
            rate, row["by_group"] = widest_rate(
                rates[rates["method"] == method], self.about.criterion
            )
            row["rate"] = RATES[rate].lower()
        return piece(self._pieces.headline(shown))

    def table(self) -> HTML:
        return _shown(tables.results_table(self._csv("tables/{}.csv"), self.about))

    def methods(self) -> HTML:
        names = list(self._csv("tables/{}.csv")["method"])
        if not self.about.images:
            names += [key for key, method in METHODS.items() if method.variant_of in names]
        return _shown(tables.methods_table(names, self.about))

    def claims(self) -> HTML:
        return _shown(tables.claims_table(self._csv("tables/{}-claims.csv"), self.about))

    def flips(self) -> HTML:
        return _shown(tables.flips_table(self._csv("tables/{}-flips.csv"), self.about))

    def rates(self) -> HTML:
        return _shown(tables.rates_table(self._csv("tables/{}-rates.csv"), self.about))

    def quality(self) -> HTML:
        return _shown(tables.generator_table(self._csv("counterfactuals/{}.csv"), self.about))

    def mixes(self) -> HTML:
        mixes = pd.read_parquet(self.folder / f"training/{self.dataset}/mixes.parquet")
        return _shown(tables.mixes_table(mixes, self.about))

    def examples(self) -> HTML:
        seed = self.params["seeds"][0]
        rows = pd.read_parquet(self.folder / f"data/{self.dataset}/{seed}/examples.parquet")
        caption = f"The first test rows of each group in split {seed}. None was picked by hand."
        return piece(PARTS.table(rows.reset_index(allow_duplicates=True), caption))

    def figure(self, name: str, description: str) -> HTML:
        png = self.folder / f"figures/{self.dataset}-{name}.png"
        return piece(PARTS.image(png.read_bytes(), description))

    def dynamics(self) -> HTML:
        return _shown(tables.dynamics_table(self._csv("tables/{}-dynamics.csv"), self.about))

    def frontier(self) -> HTML:
        if not self.with_frontier:
            return piece(self._pieces.frontier())
        verdicts = frontier.verdict_table(self._csv("tables/{}-frontier.csv"), self.about)
        peers = frontier.peers_table(self._csv("tables/{}-frontier-peers.csv"), self.about)
        points = frontier.points_table(self._csv("frontier/{}.csv"), self.about)
        return piece(self._pieces.frontier(verdicts, peers, points))

    def gallery(self) -> HTML:
        return piece(self._pieces.gallery(f"private/{self.dataset}-images/by_group/figure-4.html"))

    def provenance(self) -> HTML:
        facts = {
            **self.run["code"],
            **{f"SHA-256 of {name}": value for name, value in self.run["data"]["sha256"].items()},
            **{name: "; ".join(values) for name, values in self.run["machines"].items()},
        }
        made_with = pd.DataFrame(facts.items(), columns=["Made with", "Value"])
        settings = pd.json_normalize(self.params).iloc[0].map(str).rename_axis("Setting")
        return piece(self._pieces.provenance(made_with, settings.reset_index(name="Value")))

    def _in_words(self, group: str) -> str:
        """A code such as `1` or `yes` says nothing without its column."""
        if re.fullmatch(r"([-+.\d]+|\w|true|false|yes|no)(,.*)?", group, re.I | re.A):
            return f"{','.join(self._columns)} = {group}"
        return group

    def _csv(self, pattern: str) -> pd.DataFrame:
        return read_csv(self.folder / pattern.format(self.dataset))


def piece(html: str) -> HTML:
    """Plain text for the kernel to send, in place of Jinja's string that escapes what is added."""
    return HTML(str(html))


def _shown(table: Captioned) -> HTML:
    return piece(PARTS.table(*table))


def index(datasets: list[Results], others: list[str], *, lecture: bool) -> str:
    """`others` were built by name, and may be older than this page."""
    return render(
        "index.html", title="fairteach reports", datasets=datasets, others=others, lecture=lecture
    )
