"""Copy the default preset's tables and figures to results/published/, and into the docs.

`make publish` brings the results up to date first. `make publish TARGETS=celeba` does so for the
named targets instead, and `make confirm` for the frontier of the preset `confirm`. Nothing under
private/ is copied, so no image is. The copies are never inputs of the workflow.
"""

import re
import shutil
import sys
from pathlib import Path

from fairteach.pipeline.config.loading import load
from fairteach.pipeline.project import ROOT

PUBLISHED = ROOT / "results" / "published"
FOLDERS = ("tables", "figures", "counterfactuals", "frontier", "provenance")
EXPERIMENTS = {"adult": "diffusion", "celeba": "celeba_diffusion", "captions": "language"}
EXCERPT = re.compile(r"(<!-- published: (\S+) -->\n).*?(<!-- end -->)", re.DOTALL)


def pages() -> list[Path]:
    return [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def with_current_tables(page: str) -> str:
    def excerpt(match: re.Match[str]) -> str:
        return match[1] + (PUBLISHED / match[2]).read_text(encoding="utf-8") + match[3]

    return EXCERPT.sub(excerpt, page)


def belongs(file: str, target: str, built: list[str]) -> bool:
    """Whether `target` makes the file. Any other file in the results may be out of date."""
    name, _, kind = file.partition(".")[0].partition("-")
    if name == "egt":
        return target == EXPERIMENTS.get(kind.removesuffix("-summary"))
    if kind in ("ablations", "treatment", "egt"):
        return target == f"{name}_ablations" or (target == "ablations" and name in built)
    return target == name or name in {"all": [*built, "generative"], "frontier": built}.get(
        target, []
    )


def main() -> None:
    params = load(ROOT / "params.yaml")
    if params.preset != "default":
        sys.exit(f"Only the default preset is published, and params.yaml has `{params.preset}`.")
    results, targets = ROOT / Path(params.results).expanduser(), sys.argv[1:] or ["all"]
    for folder in FOLDERS:
        (PUBLISHED / folder).mkdir(parents=True, exist_ok=True)
        for path in (results / "default" / folder).glob("*"):
            if any(belongs(path.name, target, params.built) for target in targets):
                shutil.copyfile(path, PUBLISHED / folder / path.name)
        if "confirm" in targets:
            for path in (results / "confirm" / folder).glob("*"):
                shutil.copyfile(path, PUBLISHED / folder / f"confirm-{path.name}")
    for page in pages():
        page.write_text(with_current_tables(page.read_text(encoding="utf-8")), encoding="utf-8")
    print("Published. Check that the text around the tables in docs/results.md still fits them.")


if __name__ == "__main__":
    main()
