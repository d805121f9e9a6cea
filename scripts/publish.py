"""Copy the default preset's tables and figures to results/published/, and into the docs.

`make publish` brings the results up to date first. `make publish TARGETS=celeba` does so for the
named targets instead, and `make confirm` for the frontier of the preset `confirm`. Nothing under
private/ is copied, so no image is. The copies are never inputs of the workflow.
"""

import re
import shutil
import sys
from pathlib import Path

import pandas as pd

from fairteach.pipeline.config.loading import load
from fairteach.pipeline.project import ROOT

PUBLISHED = ROOT / "results" / "published"
FOLDERS = ("tables", "figures", "counterfactuals", "frontier", "provenance")
EXPERIMENTS = {"adult": "diffusion", "celeba": "celeba_diffusion", "captions": "language"}
HEADLINE_DATA = {"adult": "Adult, by sex", "compas": "COMPAS, by race", "celeba": "CelebA, by sex"}
HEADLINE_METHODS = {
    "real": "No teaching",
    "thresholds": "fairlearn's thresholds",
    "gft": "The paper's teacher",
    "direct": "Direct teaching, our default",
}
EXCERPT = re.compile(r"(<!-- published: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def pages() -> list[Path]:
    """List the pages that may show a published table."""
    return [ROOT / "README.md", *sorted(ROOT.glob("C*.md")), *sorted(ROOT.glob("docs/*.md"))]


def with_current_tables(page: str) -> str:
    """Replace each marked excerpt in a page's text by the published file that it names."""

    def excerpt(match: re.Match[str]) -> str:
        start, file, end = match.groups()
        return start + (PUBLISHED / file).read_text(encoding="utf-8") + end

    return EXCERPT.sub(excerpt, page)


def headline() -> str:
    """Give the README's table: a few methods' error and gap, from the published tables."""
    columns = {}
    for name, title in HEADLINE_DATA.items():
        table = pd.read_csv(PUBLISHED / "tables" / f"{name}.csv", index_col="method")
        chosen = table.loc[list(HEADLINE_METHODS)]
        errors = chosen["error"].map("{:.1%}".format)
        gaps = chosen["gap"].map("{:.2f}".format)
        columns[title] = errors + " / " + gaps
    frame = pd.DataFrame(columns).rename(index=HEADLINE_METHODS).rename_axis("Error / gap")
    return frame.to_markdown() + "\n"


def belongs(file: str, target: str, built: list[str]) -> bool:
    """Tell whether `target` makes the file. Any other file in the results may be out of date."""
    stem = file.partition(".")[0]
    name, _, kind = stem.partition("-")
    if name == "egt":
        return target == EXPERIMENTS.get(kind.removesuffix("-summary"))
    if kind in ("ablations", "treatment", "egt"):
        return target == f"{name}_ablations" or (target == "ablations" and name in built)
    names_by_target = {"all": [*built, "generative"], "frontier": built}
    return name == target or name in names_by_target.get(target, [])


def main() -> None:
    """Publish the results of the targets on the command line, or of `all`."""
    params = load(ROOT / "params.yaml")
    if params.preset != "default":
        sys.exit(f"Only the default preset is published, and params.yaml has `{params.preset}`.")
    results = ROOT / Path(params.results).expanduser()
    targets = sys.argv[1:] or ["all"]
    for folder in FOLDERS:
        (PUBLISHED / folder).mkdir(parents=True, exist_ok=True)
        for path in (results / "default" / folder).glob("*"):
            if any(belongs(path.name, target, params.built) for target in targets):
                shutil.copyfile(path, PUBLISHED / folder / path.name)
        if "confirm" in targets:
            for path in (results / "confirm" / folder).glob("*"):
                shutil.copyfile(path, PUBLISHED / folder / f"confirm-{path.name}")
    (PUBLISHED / "tables" / "headline.md").write_text(headline(), encoding="utf-8")
    for page in pages():
        page.write_text(with_current_tables(page.read_text(encoding="utf-8")), encoding="utf-8")
    print("Published. Check that the text around the tables in docs/results.md still fits them.")


if __name__ == "__main__":
    main()
