"""A report says only what is true of its run."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

from fairteach.data.output import read_csv
from fairteach.data.table import Table
from fairteach.fit.settings import Goal
from fairteach.metrics.intervals import Interval
from fairteach.pipeline.evaluation.frontier import score_runs
from fairteach.pipeline.paper import figures, frontier, tables
from fairteach.pipeline.paper.about import About
from fairteach.pipeline.steps.tables import write_results
from fairteach.report import text
from fairteach.report.page import Results, cell_output, index_report

ROW = np.arange(200)
LABEL = (ROW % 5 < 2).astype(int)
GROUP = np.where(ROW < 100, "0", "<b>")
ENDINGS = {"about": "-about.json", "csv": ".csv", "markdown": ".md", "latex": ".tex"}
ENDINGS |= {f"{name}_csv": f"-{name}.csv" for name in ("seeds", "rates", "claims", "flips")}
ENDINGS |= {f"{name}_markdown": f"-{name}.md" for name in ("rates", "claims", "generator", "flips")}


def predictions(seeds):
    """Of 40 positives a group, each method finds a known number. None flags a negative."""
    rank = np.tile(LABEL[:100].cumsum(), 2)
    runs = []
    for seed in seeds:
        hits = {"real": (40, 20), "gft": (2, 2), "gft_tuned": (30, 30 - seed), "mine": (30, 20)}
        for method, counts in hits.items():
            flagged = LABEL * (rank <= np.repeat(counts, 100))
            run = {"method": method, "seed": seed, "row": ROW, "prediction": flagged}
            runs.append(pd.DataFrame({**run, "label": LABEL, "group": GROUP}))
    return pd.concat(runs)


def run(folder, n_seeds=3, preset="default", objective="error"):
    """Label 1 is the commoner in training, and the rarer in the test rows."""
    seeds = list(range(n_seeds))
    for name in ("tables", "provenance"):
        (folder / name).mkdir()
    predictions(seeds).assign(flipped=0.0, column_only=0.0).to_parquet(folder / "predictions")
    Table.of(pd.DataFrame(index=ROW), pd.Series(1 - LABEL), pd.Series(GROUP)).write(
        folder / "train"
    )
    (folder / "quality").write_text("seed,generator,group,realism_auc\n0,learned,0,0.5\n")
    (folder / "data").write_text('{"rows": 800}')
    write_results(
        **{name: folder / name for name in ("predictions", "quality", "data")},
        **{name: folder / f"tables/d{ending}" for name, ending in ENDINGS.items()},
        flipped=folder / "predictions",
        tuned=[],
        train=[folder / "train"],
        seeds=seeds,
        title="T",
        preset=preset,
        goal=Goal(criterion="equalized_odds", max_gap=0.1, objective=objective),
        titles={"mine": "Mine"},
        curves=[],
        pairs=[],
        table_tolerances={},
        test_share=0.25,
        paper={"gft": (16.1, 0.044)},
        images=None,
    )
    params = {"seeds": seeds, "dataset": {"layout": {"label": "y", "group": "sex"}}}
    (folder / "provenance/d.json").write_text(json.dumps({"title": "T", "params": params}))
    return Results(folder, "d")


@pytest.fixture(scope="module")
def show(tmp_path_factory):
    return run(tmp_path_factory.mktemp("results"))


def words(piece):
    return " ".join(BeautifulSoup(piece.data, "html.parser").get_text().split())


def summary(show):
    return read_csv(show.folder / "tables/d.csv")


def test_the_constant_predictor_follows_the_training_labels_and_is_no_rival(show):
    last = tables.results_table(summary(show), show.about).frame.iloc[-1]
    assert list(last[:3]) == ["Constant predictor", "60.00 (60.00 to 60.00)", "0.000"]
    for ending in (".md", ".tex"):
        assert "Constant predictor" in (show.folder / f"tables/d{ending}").read_text()
    for path in [*show.folder.glob("tables/*.csv"), show.folder / "tables/d-claims.md"]:
        assert "constant" not in path.read_text().lower()


def test_a_nearly_constant_method_and_a_missed_tolerance_are_marked(show):
    table = tables.results_table(summary(show), show.about)
    marks = table.frame["Gap"].str.partition(", ")[2]
    assert list(marks) == ["", "nearly constant", "", "tolerance missed", ""]
    assert "above max_gap, 0.1" in table.caption
    table = tables.results_table(summary(show), replace(show.about, missed=1))
    assert table.frame["Gap"][2].endswith("tolerance missed")
    assert "its search did not reach max_gap" in table.caption


def test_the_frontiers_points_are_marked_too(show):
    rows = predictions([2]).assign(student="logistic", tolerance=0.01)
    table = frontier.points_table(score_runs(rows, "equalized_odds", "error"), show.about)
    gaps = ["0.500", "0.000, nearly constant", "0.050, tolerance missed", "0.250", "0.000"]
    assert list(table.frame["Gap"]) == gaps
    assert table.frame["Method"].iloc[-1] == "Constant predictor"


def test_each_gap_of_the_headline_has_its_own_floor_and_its_groups(show):
    sentence = words(show.headline())
    floors = summary(show).set_index("method")["noise_floor"]
    assert floors["gft"] < floors["real"] - 0.02
    for gap, method in [("0.500", "real"), ("0.000", "gft"), ("0.025", "gft_tuned")]:
        assert (
            f"gap of {gap}, where chance alone would give it about {floors[method]:.3f}" in sentence
        )
    assert "true positive rate: 100.0 % for sex = 0, and 50.0 % for <b>." in sentence
    assert "Nearly constant." in sentence


def test_no_interval_of_a_table_or_a_figure_goes_below_zero(show):
    assert "0.025 (0.000 to 0.113)" in words(show.table())
    lines = figures.tradeoff(summary(show), show.about).axes[0].lines
    assert np.nanmin(np.concatenate([line.get_xdata() for line in lines])) == 0
    assert text.with_change("a", Interval(0.1, -0.1, 0.3)) == "a (+0.100 ± 0.200)"
    assert text.with_change("a", Interval(0.1, -0.05, 0.3)) == "a (+0.100, -0.050 to +0.300)"


@pytest.mark.parametrize(("n_seeds", "sentence"), [(1, "one split"), (2, "mean of 2 splits")])
def test_with_too_few_seeds_no_interval_is_shown_or_claimed(tmp_path, n_seeds, sentence):
    show = run(tmp_path, n_seeds)
    assert f"{sentence}, too few for intervals" in words(show.table())
    assert summary(show).filter(regex="_low|_high").isna().all(axis=None)
    for path in tmp_path.glob("tables/*.md"):
        assert sentence in path.read_text()
        assert not any(sign in path.read_text() for sign in ("95 %", "±", "holds"))
    assert "too few" in figures.tradeoff(summary(show), show.about).get_suptitle()


def test_for_balanced_error_the_text_names_who_ignores_it_and_the_paper_is_left_out(tmp_path):
    show = run(tmp_path, 1, objective="balanced_error")
    for piece in (show.table(), show.headline()):
        assert "and not for balanced error: Base1 and GFT." in words(piece)
    assert "Constant predictor50.00" in words(show.table())
    assert "16.1" not in words(show.table()) + words(show.claims())


@pytest.mark.parametrize("preset", ["test", "quick", "default", "gpu", "paper"])
def test_only_small_presets_are_called_small(show, preset):
    page = Results(show.folder, "d")
    page.about = replace(page.about, preset=preset)
    assert ("small" in words(cell_output(*page.size_note()))) == (preset in ("test", "quick"))


def test_the_caption_of_images_follows_the_subset_the_route_and_the_seeds():
    sizes = {"side": 64, "network": "vgg16", "epochs": 4, "route": "full"}
    about = About("T", "gpu", "summed_odds", 10, images=sizes)
    assert "subset" not in about.label
    assert "GFT" not in about.teaching
    assert "Intervals" not in about.teaching
    about = replace(about, subset_of=20, seeds=3, images=sizes | {"route": "fast"})
    assert "a subset: 10 of 20" in about.label
    assert "GFT" in about.teaching
    assert "Intervals" in about.teaching


def test_the_index_has_each_result_in_words_and_links_to_every_report(show):
    page = BeautifulSoup(index_report([show], ["<i>"], lecture=True).to_html(), "html.parser")
    titles = [heading.get_text() for heading in page.find_all("h2")]
    assert titles == ["T", "<i>", "Fairness in generative modelling"]
    reports = [f"{name}-{kind}.html" for name in ("d", "<i>") for kind in ("results", "training")]
    assert [link["href"] for link in page.find_all("a")] == [*reports, "generative.html"]
    assert "Base1: all real has 10.0 % error and a gap of 0.500" in page.get_text()
