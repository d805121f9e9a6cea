"""The content of report.json. Users' programs read it, so its keys stay as they are."""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from fairteach.fit.assessment import Assessment
from fairteach.fit.evidence import BeforeAndAfter
from fairteach.fit.flip_evidence import FlipRate, FlipRates
from fairteach.fit.performance import Performance, WidestRate
from fairteach.fit.verdict import Check, Verdict
from fairteach.metrics.intervals import Interval


def report_json(assessment: Assessment) -> dict[str, Any]:
    """Lay out all that is known of a taught model. `Report.to_json` writes NaN as null."""
    setup = assessment.setup
    terms = assessment.comparison.terms
    comparison = comparison_json(assessment.comparison)
    for name, count in assessment.withheld.items():
        comparison["by_group"][name] = {"constrained": False, "count": count}
    return {
        **comparison,
        "warnings": assessment.warnings,
        "keep_yours": assessment.keep_yours,
        "curve": assessment.curve.to_dict("records"),
        "cut_offs": [
            {"cut_off": each.cut_off, "ours": each.taught, **_plain(each)}
            for each in assessment.cut_offs
        ],
        "calibration": _plain(assessment.calibration),
        "reliance": _plain(assessment.reliance),
        "flips": _flips(assessment.flips),
        "weights": _plain(assessment.weights),
        "file": {"name": setup.file_name, "sha256": setup.sha256, "notes": setup.reading_notes},
        "rows": {"training": setup.n_training, "held_out": assessment.comparison.n_rows},
        "label": setup.label,
        "favourable_assumed": setup.favourable_assumed,
        "objective_chosen": setup.objective_chosen,
        "group": setup.group_columns,
        "sees_group": setup.sees_group,
        "teacher": setup.teacher,
        "embedder": setup.embedder,
        "student": setup.student,
        "baseline": setup.baseline,
        "score": setup.score,
        "own_cut_off": setup.own_cut_off,
        "label_words": terms.label_words if terms.is_binary else terms.kind.classes,
        "held_out": setup.held_out,
        "folds": setup.folds,
        "test": setup.test,
        "time": setup.time,
        "units": setup.n_units,
        "split_by": setup.split_by,
        "seed": setup.seed,
        "columns": setup.columns,
    }


def _plain(value: Any) -> Any:
    """Turn results into dicts at any depth. The names of their fields are the keys."""
    if isinstance(value, Interval):
        return value.to_dict()
    if is_dataclass(value):
        return {field.name: _plain(getattr(value, field.name)) for field in fields(value)}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    return value


def comparison_json(comparison: BeforeAndAfter) -> dict[str, Any]:
    """Lay out what the predictions before and after show."""
    terms = comparison.terms
    by_group = {
        name: {"constrained": group.constrained, "count": group.count, **_rates(comparison, name)}
        for name, group in comparison.by_group.items()
    }
    guess = terms.kind.named(np.array([comparison.constant_prediction])).item()
    return {
        "verdict": comparison.verdict.outcome,
        "task": terms.kind.task,
        "criterion": terms.goal.criterion,
        "objective": terms.goal.objective,
        "measure": terms.measure,
        "max_gap": terms.goal.max_gap,
        "min_ratio": terms.goal.min_ratio,
        "max_flips": terms.goal.max_flips,
        "flag_rate": terms.goal.flag_rate,
        "cost_ratio": terms.goal.cost_ratio,
        "favourable": terms.favourable if terms.is_binary else None,
        "before": _judged_model(comparison.before, comparison.verdict_before),
        "after": _judged_model(comparison.after, comparison.verdict),
        "constant": {**_model(comparison.constant), "predicts": guess},
        "change": _plain(comparison.change),
        "by_group": by_group,
        "levelling": _plain(comparison.levelling),
        "reference": comparison.reference,
        "ratios": _plain(comparison.ratios),
    }


def _rates(comparison: BeforeAndAfter, name: str) -> dict[str, Any]:
    group = comparison.by_group[name]
    if comparison.terms.is_binary:
        return {"positives": group.positives, **_plain(group.rates)}
    before = comparison.before.rates[name]
    after = comparison.after.rates[name]
    shared = [figure for figure in after if figure in before]
    return {each: _plain({"before": before[each], "after": after[each]}) for each in shared}


def _model(model: Performance) -> dict[str, Any]:
    widest = model.widest._asdict() if model.widest else dict.fromkeys(WidestRate._fields)
    floors = {"noise_floor": model.noise_floor, "noise_floor_95": model.noise_floor_95}
    return {
        **_plain(model.errors),
        "flagged": model.flagged.to_dict(),
        "gap": {**model.gap.to_dict(), **floors, **widest},
        "nearly_constant": model.nearly_constant,
    }


def _judged_model(model: Performance, verdict: Verdict) -> dict[str, Any]:
    judged = {
        "verdict": verdict.outcome,
        "checks": _checks(verdict),
        "drift": _plain(verdict.drift),
    }
    return {**_model(model), **judged, "auc": _plain(model.auc)}


def _checks(verdict: Verdict) -> dict[str, Any]:
    gap = verdict.gap
    checks: dict[str, Any] = {
        "gap": {
            "verdict": gap.outcome,
            "limit": gap.limit,
            "at_most": gap.measured.high,
            "not_shown": gap.not_shown,
            "among_shown": _measured(gap.among_shown) if gap.among_shown else None,
            "rows_to_settle": gap.rows_to_settle,
            "supposing": gap.supposing,
            "shortage": gap.shortage._asdict() if gap.shortage else None,
            "reachable": gap.reachable,
        }
    }
    if verdict.ratio:
        checks["ratio"] = {
            **_measured(verdict.ratio),
            "limit": verdict.ratio.limit,
            "rows_to_settle": verdict.ratio.rows_to_settle,
        }
    if verdict.budget:
        checks["budget"] = {
            **_measured(verdict.budget),
            "limit": verdict.budget.limit,
            "rows_to_settle": verdict.budget.rows_to_settle,
        }
    if verdict.flips:
        checks["flips"] = {**_measured(verdict.flips), "limit": verdict.flips.limit}
    return checks


def _measured(check: Check) -> dict[str, Any]:
    return {**check.measured.to_dict(), "verdict": check.outcome}


def _flips(rates: FlipRates | str) -> dict[str, Any]:
    if isinstance(rates, str):
        return {"why_not": rates}
    return {
        "rows": rates.rows,
        "before": _flip_rate(rates.before),
        "after": _flip_rate(rates.after),
        "fixed": rates.fixed,
        "reversed_order": _flip_rate(rates.reversed_order),
        "by_limits": _plain(rates.by_limits),
    }


def _flip_rate(flips: FlipRate | None) -> dict[str, Any] | None:
    if flips is None:
        return None
    references = {"column_only": flips.column_only, "floor": flips.floor, "failed": flips.failed}
    return flips.finding.to_dict() | references
