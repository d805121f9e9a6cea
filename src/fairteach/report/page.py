"""What the notebooks of a data set show, and the index of all reports.

This module belongs to the pipeline. It lies here because users' copies of the notebooks import it
by this name, and call the methods of `Results`.
"""

# ruff: noqa: E402  (a bare install must be told of the extra before an import fails)
from fairteach.errors import require

require("pipeline", "fairteach.report.page")

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd
from IPython.display import HTML

from fairteach.baselines.registry import METHODS, PLAIN, judged
from fairteach.data.output import read_csv
from fairteach.metrics.criteria import RATES
from fairteach.pipeline.evaluation.scores import widest_rate
from fairteach.pipeline.paper import frontier, tables
from fairteach.pipeline.paper.about import About, join_sentences
from fairteach.report.blocks import (
    Block,
    Bullets,
    Folded,
    Note,
    Paragraph,
    Picture,
    Span,
    TextTable,
)
from fairteach.report.render import Report, Section
from fairteach.report.text import number

SMALL_PRESETS = ("quick", "test")
INDEX_LINK = Span("All reports", link="index.html")
LECTURE_TITLE = "Fairness in generative modelling"
GROUP_CODE = re.compile(r"([-+.\d]+|\w|true|false|yes|no)(,.*)?", re.IGNORECASE | re.ASCII)
"""A group's name, such as `1` or `yes`, that says nothing without its column."""


def cell_output(*blocks: Block, title: str = "") -> HTML:
    """Give some blocks of a report as the output of a notebook's cell."""
    return HTML(Report(title, [Section("", blocks)]).to_html_fragment())


class Results:
    """One data set's stored results, as outputs for the cells of a notebook.

    Parameters
    ----------
    folder : str or Path
        The results of a preset, such as `results/default`.
    dataset : str
        The data set's name in params.yaml.
    with_frontier : bool
        Whether the frontier has been made for it.

    Attributes
    ----------
    about : About
        What is true of the run. `about.images` is None for a table.
    run : dict
        The run's provenance, of which `params` are the settings.
    """

    def __init__(self, folder: str | Path, dataset: str, with_frontier: bool = False) -> None:
        self.folder = Path(folder)
        self.dataset = dataset
        self.with_frontier = with_frontier
        self.run = json.loads((self.folder / f"provenance/{dataset}.json").read_text())
        self.params = self.run["params"]
        self.title = self.run["title"]
        about = About.read(self.folder / f"tables/{dataset}-about.json")
        self.about = replace(about, seeds=len(self.params["seeds"]))
        task = self.params["dataset"]["layout"] or self.params["dataset"]["images"]
        self._label = task["label"]
        self._group_columns = [task["group"]] if isinstance(task["group"], str) else task["group"]

    def heading(self, subject: str, indexed: bool) -> HTML:
        """Show the title, links to the other pages, and the task. `indexed` links the index."""
        links = _page_links(self.dataset)
        if indexed:
            links.insert(0, INDEX_LINK)
        navigation = Paragraph(_separated(links, " · "))
        title = f"{self.title}: {subject}"
        return cell_output(navigation, *self.size_note(), self._task(), title=title)

    def size_note(self) -> list[Block]:
        """Give the warning that the run is only a first look, if it is."""
        if self.about.preset not in SMALL_PRESETS:
            return []
        return [Note(f"Made with the small `{self.about.preset}` preset: a first look only.")]

    def headline(self) -> HTML:
        """Show the main result in words."""
        return cell_output(*self.findings())

    def findings(self) -> list[Block]:
        """Give the error and the gap of Base1 and of each judged method, in words."""
        summary = self._csv("tables/{}.csv").set_index("method").to_dict("index")
        rates = self._csv("tables/{}-rates.csv")
        methods = [PLAIN, *judged(summary)]
        items = [self._finding(method, summary[method], rates) for method in methods]
        direct = "So is direct teaching, which uses no generator and no counterfactuals."
        explanation = join_sentences(
            "Base1 learns from real rows alone, GFT is the paper's teacher, and the tuned mix is "
            "ours.",
            direct if "direct" in methods else "",
            self.about.plain_error_note(methods),
            self.about.constant_note,
        )
        return [
            Paragraph(f"On test rows ({self.about.averaged}):"),
            Bullets(items),
            Paragraph(explanation),
        ]

    def table(self) -> HTML:
        """Show each method's error and gap."""
        return cell_output(tables.results_table(self._csv("tables/{}.csv"), self.about))

    def methods(self) -> HTML:
        """Show how each method's classifier is made. Tables also have the peers' variants."""
        names = list(self._csv("tables/{}.csv")["method"])
        if not self.about.images:
            names += [name for name, method in METHODS.items() if method.variant_of in names]
        return cell_output(tables.methods_table(names, self.about))

    def claims(self) -> HTML:
        """Show the verdict on each claim of the paper."""
        return cell_output(tables.claims_table(self._csv("tables/{}-claims.csv"), self.about))

    def flips(self) -> HTML:
        """Show the share of each method's decisions that change in another group."""
        return cell_output(tables.flips_table(self._csv("tables/{}-flips.csv"), self.about))

    def rates(self) -> HTML:
        """Show each group's rates under each method."""
        return cell_output(tables.rates_table(self._csv("tables/{}-rates.csv"), self.about))

    def quality(self) -> HTML:
        """Show how good the counterfactuals are."""
        return cell_output(tables.generator_table(self._csv("counterfactuals/{}.csv"), self.about))

    def mixes(self) -> HTML:
        """Show the weights of the tuned mix."""
        mixes = pd.read_parquet(self.folder / f"training/{self.dataset}/mixes.parquet")
        return cell_output(tables.mixes_table(mixes, self.about))

    def dynamics(self) -> HTML:
        """Show the verdicts on what the paper says of its teacher's episodes. Images have them."""
        return cell_output(tables.dynamics_table(self._csv("tables/{}-dynamics.csv"), self.about))

    def examples(self) -> HTML:
        """Show some test rows of a table with their counterfactuals."""
        seed = self.params["seeds"][0]
        rows = pd.read_parquet(self.folder / f"data/{self.dataset}/{seed}/examples.parquet")
        caption = f"The first test rows of each group in split {seed}. None was picked by hand."
        return cell_output(TextTable(rows.reset_index(allow_duplicates=True), caption))

    def gallery(self) -> HTML:
        """Show a link to the private page of counterfactual images."""
        path = f"private/{self.dataset}-images/by_group/figure-4.html"
        link = Span("Figure 4, real and counterfactual images", link=f"../{path}")
        words = (
            f", is a page of its own, `{path}`. This report holds none of them, so it can be "
            "shared."
        )
        return cell_output(Paragraph([link, words]))

    def figure(self, name: str, description: str) -> HTML:
        """Show `figures/<dataset>-<name>.png`. The description is for those who cannot see it."""
        return cell_output(self._picture(name, description))

    def frontier(self) -> HTML:
        """Show the comparison at equal gap, or else how to make it."""
        if not self.with_frontier:
            return cell_output(Paragraph("`fairteach run frontier` adds this section."))
        verdicts = frontier.verdict_table(self._csv("tables/{}-frontier.csv"), self.about)
        peers = frontier.peers_table(self._csv("tables/{}-frontier-peers.csv"), self.about)
        points = frontier.points_table(self._csv("frontier/{}.csv"), self.about)
        return cell_output(
            self._picture("frontier", "Error against gap over a range of tolerances"),
            verdicts,
            Folded("Against each peer", [peers]),
            Folded("Every point of the figure", [points]),
        )

    def provenance(self) -> HTML:
        """Show the code, the data, the machines and the settings of the run."""
        facts = dict(self.run["code"])
        for name, digest in self.run["data"]["sha256"].items():
            facts[f"SHA-256 of {name}"] = digest
        for name, values in self.run["machines"].items():
            facts[name] = "; ".join(values)
        settings = pd.json_normalize(self.params).iloc[0].map(str).rename_axis("Setting")
        return cell_output(
            Paragraph(" ".join(self.run["data"].get("notes", []))),
            TextTable(pd.DataFrame(facts.items(), columns=["Made with", "Value"])),
            Folded("All settings", [TextTable(settings.reset_index(name="Value"))]),
        )

    def _task(self) -> Paragraph:
        """Say what is predicted, from what, and what the groups are."""
        about = self.about
        label = Span(self._label, "code")
        group = _separated([Span(name, "code") for name in self._group_columns], " and ")
        words: list[str | Span]
        if about.images:
            words = [f"{about.rows:,} images"]
            if about.subset_of:
                words += [", ", Span("a subset", "bold"), f" of all {about.subset_of:,}"]
            words += [". The task is to predict ", label, " from the image alone, "]
            words += [f"at {about.images['side']} pixels a side. The groups are given by "]
        else:
            features = [Span(name, "code") for name in self.run["data"]["features"]]
            words = [f"{about.rows:,} rows. The task is to predict ", label, " from "]
            words += _separated(features, ", ")
            if self.params["dataset"]["layout"]["hide_group"]:
                words.append(". The student never sees the group, ")
            else:
                words.append(" and the group, ")
        return Paragraph([*words, *group, "."])

    def _finding(
        self, method: str, scores: Mapping[Any, Any], rates: pd.DataFrame
    ) -> list[str | Span]:
        """Say how large one method's error and gap are, and which groups make the gap."""
        about = self.about
        words: list[str | Span] = [
            Span(about.title_of(method), "bold"),
            f" has {number(100 * scores['error'], 1)} % {about.error_name} and ",
        ]
        if pd.isna(scores["gap"]):
            words.append("an undefined gap: some group has no test row with one of the labels.")
        else:
            rate, by_group = widest_rate(rates[rates["method"] == method], about.criterion)
            words += [
                "a gap of ",
                Span(number(scores["gap"], 3), "bold"),
                f", where chance alone would give it about {number(scores['noise_floor'], 3)}. ",
                f"The groups differ most in the {RATES[rate].words}: ",
                f"{number(100 * by_group.iloc[0], 1)} % for ",
                self._group_name(by_group.index[0]),
                f", and {number(100 * by_group.iloc[-1], 1)} % for ",
                self._group_name(by_group.index[-1]),
                ".",
            ]
        for mark in about.marks(method, scores["gap"]):
            words += [" ", Span(f"{mark.capitalize()}.", "bad")]
        return words

    def _group_name(self, group: str) -> Span:
        if GROUP_CODE.fullmatch(group):
            group = f"{','.join(self._group_columns)} = {group}"
        return Span(group, "italic")

    def _picture(self, name: str, description: str) -> Picture:
        path = self.folder / f"figures/{self.dataset}-{name}.png"
        return Picture(path.read_bytes(), description)

    def _csv(self, pattern: str) -> pd.DataFrame:
        return read_csv(self.folder / pattern.format(self.dataset))


def index_report(datasets: list[Results], others: list[str], *, lecture: bool) -> Report:
    """Make the page that introduces the reports and links to them.

    Parameters
    ----------
    datasets : list of Results
        The data sets of this run. Each gets its main result in words.
    others : list of str
        Data sets that were built by name. They may be older than this page, and get only links.
    lecture : bool
        Whether the lecture's report was made.
    """
    introduction: list[str | Span] = [
        "A classifier often makes different mistakes for different groups of people. The ",
        Span("gap", "italic"),
        " measures by how much; 0 is equal treatment. Here a generator rewrites each training row "
        "as it might have been in another group, and a teacher decides which version the "
        "classifier learns from. These reports show whether that narrows the gap, and what it "
        "costs in error.",
    ]
    sections = [Section("", [Paragraph(introduction), *datasets[0].size_note()])]
    in_results = (
        ": all methods, the verdict on each claim, each group's rates, and how the run was made"
    )
    in_training = ": example counterfactuals, their quality, and what the teachers chose"
    for results in datasets:
        results_link, training_link = _page_links(results.dataset)
        links = Bullets([[results_link, in_results], [training_link, in_training]])
        sections.append(Section(results.title, [*results.findings(), links]))
    for name in others:
        words = ["Built by name. ", *_separated(_page_links(name), " · ")]
        sections.append(Section(name, [Paragraph(words)]))
    if lecture:
        words = [
            Span("The lecture's examples", link="generative.html"),
            ": what it means for a generator to be fair, how to train for it, and why a classifier "
            "cannot be fair in every way at once.",
        ]
        sections.append(Section(LECTURE_TITLE, [Paragraph(words)]))
    return Report("Generative Fairness Teaching", sections)


def _page_links(dataset: str) -> list[Span]:
    return [
        Span("Results", link=f"{dataset}-results.html"),
        Span("Generator and teachers", link=f"{dataset}-training.html"),
    ]


def _separated(spans: Iterable[Span], separator: str) -> list[str | Span]:
    """Put a separator between the spans, as `str.join` does between strings."""
    parts: list[str | Span] = []
    for span in spans:
        parts += [separator, span]
    return parts[1:]
