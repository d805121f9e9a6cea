"""Audit a score that a data set already has, as the lecture does that of COMPAS."""

from pathlib import Path

from fairteach.data.table import numeric_columns
from fairteach.errors import InputError
from fairteach.metrics.audit import audit
from fairteach.pipeline.data.unsplit import read_whole
from fairteach.pipeline.evaluation.scores import label_by_score
from fairteach.pipeline.paper import lecture
from fairteach.report import audit as audits
from fairteach.report.figures import save, styled


@styled
def main(
    table: Path,
    score: str,
    threshold: float,
    title: str,
    json: Path,
    html: Path,
    figure: list[Path],
) -> None:
    """`html` is a part of a page."""
    rows = read_whole(table)
    if score not in numeric_columns(rows.features):
        raise InputError(f"generative.score must be a numeric feature of {title}, not `{score}`.")
    scores, groups = rows.features[score].to_numpy(), rows.group_names
    found = audit(rows.label, scores >= threshold, sensitive_features=groups, y_score=scores)
    json.write_text(audits.as_json(found) + "\n", encoding="utf-8")
    html.write_text(audits.sections_html(audits.classifier_findings(found), "h3"), encoding="utf-8")
    by_score = label_by_score(rows.label, scores, groups)
    heading = f"{title}: {len(rows):,} rows, flagged where {score} is at least {threshold:g}"
    save(lecture.case_study(by_score, found.by_group, heading), figure)
