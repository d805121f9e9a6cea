"""A scorecard as one SELECT for SQLite, which reads each cell as the model does.

The reader knows more spellings than SQL can. A cell that the query cannot be sure of becomes NULL,
and so does its row's prediction: the query never guesses.
"""

import re
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from fairteach.data.output import rename_clashing_columns
from fairteach.data.reading import KnownColumn
from fairteach.data.selection import ORDERS, UNKNOWN, Attribute
from fairteach.data.spelling import BOOLEANS, meaning
from fairteach.data.typer import LARGEST, MISSING, words_for_missing
from fairteach.fit.calibration import ROUNDING
from fairteach.fit.model import Model
from fairteach.fit.reasons import free_name
from fairteach.fit.scorecard import Card, Levels, Scorecard, Slope, has_only_a_score
from fairteach.fit.sql_text import (
    identifier,
    is_sure,
    literal,
    lower,
    pattern,
    refuse,
    spells,
    spells_plainly,
    tidied,
    trimmed,
)

MAX_COLUMNS = 1_998  # SQLite allows 2,000, and the group and the prediction are two
TERMS_IN_BRACKETS = 40  # since it limits an expression's depth
GAP = f"'{UNKNOWN}'"
DAY = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]"
UNIX_EPOCH = 2440587.5  # as a Julian day
UNITS_OF_TIME = {
    ("day", "days"): 1,
    ("h", "hr", "hour", "hours"): 24,
    ("min", "minute", "minutes"): 1440,
    ("sec", "second", "seconds"): 86400,
}
"""How many make a day."""
HEADER = (
    "It is written for SQLite, and may be run on typed columns or on text. It reads missing "
    "values, rare and new categories, case and spaces as the model does.",
    "`prediction` is NULL where SQL cannot be sure of a cell, such as (1 200), 12 kg, 3 Jan 2024 "
    "or a new category with unusual characters. Score those with `fairteach predict`. Store codes "
    "as text or as whole numbers.",
    "It has no guard: it scores a table that `fairteach predict` would refuse as unlike the "
    "training rows, and reports no shift. A row within rounding of a cut-off may fall either way.",
)


def to_sql(model: Model, table: str) -> str:
    """Write a query that gives a table's rows with the model's `prediction`, 0 or 1, in front."""
    scorecard = Scorecard.of(model)
    if model.given and not has_only_a_score(model):
        refuse("it reads a score from a model that is no column of the table")
    used = list(model.columns.used)
    read = list(dict.fromkeys([*used, *(each.column for each in model.attributes)]))
    if len(read) > MAX_COLUMNS:
        refuse(f"it reads {len(read):,} columns, and SQLite has room for {MAX_COLUMNS:,}")
    if len(set(map(lower, used))) < len(used):
        refuse("the names of two of its columns differ only in case")

    group = free_name("group", set(map(lower, used)))
    cells = [f"{_feature(model, name)} AS {identifier(name)}" for name in used]
    if model.encoder.sees_group:
        cells.append(f"{_group(model)} AS {identifier(group)}")
    prediction = f"SELECT\n{_indented(_decision(scorecard, identifier(group)))}"
    prediction += "\nFROM (SELECT\n" + _indented(",\n".join(cells)) + "\n)"
    return (
        f"{_header(model)}\nSELECT (\n{_indented(prediction)}\n) AS prediction, "
        f"{_passed_on(model, read)}\nFROM {identifier(table)} AS input;\n"
    )


def _header(model: Model) -> str:
    meaning_of_1 = f"The prediction 1 stands for {model.label!r}." if model.label else ""
    paragraphs = [f"A rule taught by fairteach. {meaning_of_1}", *HEADER]
    comments = [
        textwrap.fill(each, 100, initial_indent="-- ", subsequent_indent="-- ")
        for each in paragraphs
    ]
    return "\n--\n".join(comments)


def _passed_on(model: Model, read: list[str]) -> str:
    """Select the table's own columns. SQL can only rename one by listing them all."""
    known = [model.inputs.reading.column(name).header for name in [*read, *model.columns.unused]]
    if "prediction" not in map(lower, known):
        return "input.*"
    names = {lower(name): name for name in known}
    renamed = rename_clashing_columns(names, ["prediction"])
    columns = [
        f"{_cell(name)} AS {identifier(renamed.get(key, name))}" for key, name in names.items()
    ]
    return "\n" + _indented(",\n".join(columns))


def _decision(scorecard: Scorecard, group: str) -> str:
    """Compare the points with the cut-off. That gives 1, 0, or NULL if a term is NULL."""
    first = next(iter(scorecard.cards.values()))
    if None in scorecard.cards:
        return f"{_points(first)} > {_number(first.cut_off)}"
    cards = {literal(str(name)): card for name, card in scorecard.cards.items()}
    if scorecard.shares_terms:
        cut_offs = [f"{name} THEN {_number(card.cut_off)}" for name, card in cards.items()]
        return f"{_points(first)} > {_case(cut_offs, of=group)}"
    rules = [
        f"{name} THEN {_points(card)} > {_number(card.cut_off)}" for name, card in cards.items()
    ]
    return _case(rules, of=group)


def _points(card: Card) -> str:
    terms = [_term(name, term) for name, term in card.terms.items()]
    while True:
        firsts = range(0, len(terms), TERMS_IN_BRACKETS)
        sums = ["\n+ ".join(terms[first : first + TERMS_IN_BRACKETS]) for first in firsts]
        terms = [f"(\n{_indented(each)}\n)" for each in sums]
        if len(terms) == 1:
            return terms[0]


def _term(name: str, term: Slope | Levels) -> str:
    column = identifier(name)
    if isinstance(term, Slope):
        points = f"{_number(term.per_unit)} * {column}"
        return f"CASE {column} WHEN {GAP} THEN {_number(term.missing)} ELSE {points} END"
    _require_apart(term.by_category, f"categories of `{name}`")
    cases = [f"{column} = {GAP} THEN {_number(term.missing)}"]
    for category, value in term.by_category.items():
        cases.append(f"{spells(column, category)} THEN {_number(value)}")
    return _case([*cases, f"{is_sure(column, term.by_category)} THEN {_number(term.other)}"])


def _feature(model: Model, name: str) -> str:
    """Read a feature as a number or as tidy text. It is `GAP` if missing, and NULL if unsure."""
    column = _Column.of(model, name)
    if isinstance(model.columns.used[name], list):
        return column.text()
    is_probability = model.given is not None and model.given.ranks is None
    return column.number(is_probability=is_probability)


@dataclass(frozen=True)
class _Column(KnownColumn):
    """Writes the expressions that read one of the table's columns."""

    may_have_thousands: bool

    @classmethod
    def of(cls, model: Model, name: str) -> Self:
        column = model.inputs.reading.column(name)
        is_old = model.training is None  # and so did not note the marks between thousands
        return cls(**vars(column), may_have_thousands=column.type.thousands or is_old)

    def text(self, missing_words: list[str] | None = None) -> str:
        missing = self._missing(missing_words or self.missing_words)
        return _case([missing], otherwise=tidied(_cell(self.header)))

    def number(self, *, is_probability: bool = False) -> str:
        cell = _cell(self.header)
        # A cell with no digit is missing or unreadable, which the model takes alike.
        no_digit = f"COALESCE({cell}, '') NOT GLOB '*[0-9]*' THEN"
        codes = [word for word in self.missing_words if re.search("[0-9]", word)]
        cases = [self._missing(codes)] if codes else []
        if self.type.kind == "dates":
            return _case([*cases, f"{no_digit} {GAP}", *self._days()])
        if self.type.kind == "durations":
            return _case([*cases, f"{no_digit} {GAP}", *self._spans()])
        bits = " ".join(f"WHEN '{word}' THEN {bit}" for word, bit in BOOLEANS.items())
        cases.append(f"{no_digit} CASE LOWER(TRIM({cell})) {bits} ELSE {GAP} END")
        if self.missing_numbers:
            numbers = ", ".join(map(_number, self.missing_numbers))
            cases.append(f"TYPEOF({cell}) <> 'text' AND {cell} IN ({numbers}) THEN {GAP}")
        digits = cell
        if self.type.percent:
            digits = f"IIF({cell} GLOB '*[^%]%', RTRIM({cell}, '%'), {cell})"
        if self.has_decimal_comma:  # a point in text may then separate thousands
            cases.append(f"TYPEOF({cell}) = 'text' AND {cell} GLOB '*.*' THEN NULL")
            digits = f"IIF(TYPEOF({cell}) = 'text', REPLACE({digits}, ',', '.'), {cell})"
        elif self.may_have_thousands:
            cases.append(self._amount())
        number = f"CAST({digits} AS REAL)"
        # SQLite compares text with a number as a number, but only if all of the text is one.
        cases.append(f"{number} <> {digits} OR ABS({number}) >= {LARGEST} THEN NULL")
        if is_probability:
            cases.append(f"{number} NOT BETWEEN {-ROUNDING} AND {1 + ROUNDING} THEN NULL")
        return _case(cases, otherwise=number)

    def _amount(self) -> str:
        """Read text such as $1,200.50, if its commas are where SQLite would print them."""
        bare = f"TRIM({_cell(self.header)}, '$€£¥')"
        digits = f"REPLACE({bare}, ',', '')"
        tests = [
            f"TYPEOF({_cell(self.header)}) = 'text' AND {bare} NOT GLOB '*.*,*'",
            f"{bare} || '.' GLOB PRINTF('%,d.*', {digits})",
            f"CAST({digits} AS REAL) = {digits}",
        ]
        if not self.type.thousands:  # 1,200 alone may then have a decimal comma
            tests.append(f"{_cell(self.header)} GLOB '*[.$£¥]*'")
        return "\n  AND ".join(tests) + f"\n  THEN CAST({digits} AS REAL)"

    def _missing(self, words: list[str]) -> str:
        cell = trimmed(_cell(self.header))
        tests = [f"{cell} IN ({', '.join(map(literal, dict.fromkeys(words)))})"]
        tests += [f"{cell} GLOB {pattern(word)}" for word in words if not word.isascii()]
        return f"{' OR '.join(tests)} THEN {GAP}"

    def _spans(self) -> list[str]:
        """Read durations such as 1:30:00, 3 days 04:00:00 and 90 min, in days."""
        cell = f"LOWER(TRIM({_cell(self.header)}))"
        first = f"CAST({cell} AS INTEGER)"
        rest = f"LTRIM({cell}, '0123456789')"
        clock = ":[0-5][0-9]:[0-5][0-9]"
        seconds = f"(60 * SUBSTR({cell}, -5, 2) + SUBSTR({cell}, -2))"
        cases = [
            f"{rest} GLOB '{clock}' THEN (3600 * {first} + {seconds}) / 86400.0",
            f"{rest} GLOB ' days [0-2][0-9]{clock}'\n"
            f"  THEN {first} + (3600 * SUBSTR({cell}, -8, 2) + {seconds}) / 86400.0",
        ]
        for words, per_day in UNITS_OF_TIME.items():
            listed = ", ".join(map(literal, words))
            cases.append(f"LTRIM({rest}) IN ({listed}) THEN {first} / {_number(per_day)}")
        return [f"{cell} NOT GLOB '[0-9]*' THEN NULL", *cases]

    def _days(self) -> list[str]:
        """Read the dates that exist. SQLite alone would take 31 February as a day in March."""
        cell = f"TRIM({_cell(self.header)})"
        clock = "?[0-2][0-9]:[0-5][0-9]*"
        shape = (
            f"({cell} GLOB '{DAY}' OR {cell} GLOB '{DAY}{clock}' AND SUBSTR({cell}, 12, 2) < '24')"
        )
        dates = [(shape, f"SUBSTR({cell}, 1, 10)", cell)]
        if self.type.day_first is not None:
            day, month = (1, 4) if self.type.day_first else (4, 1)
            mark = "[-/.]" if self.type.day_first else "[-/]"
            shape = f"{cell} GLOB '[0-9][0-9]{mark}[0-9][0-9]{mark}[0-9][0-9][0-9][0-9]'"
            parts = [
                f"SUBSTR({cell}, 7)",
                f"SUBSTR({cell}, {month}, 2)",
                f"SUBSTR({cell}, {day}, 2)",
            ]
            date = " || '-' || ".join(parts)
            dates.append((shape, date, date))
        return [
            f"{shape}\n  AND DATE(JULIANDAY({date})) = {date}\n"
            f"  THEN JULIANDAY({moment}) - {UNIX_EPOCH}"
            for shape, date, moment in dates
        ]


def _group(model: Model) -> str:
    """Name a row's group as the scorecard does, or give NULL if it is unsure."""
    attributes = model.attributes
    known = [name for name in [*model.groups, *model.others] if name != UNKNOWN]
    parts = {name: model.parts_of_group(name) for name in known}
    columns = [f"part_{position}" for position in range(1, len(attributes) + 1)]
    cells = []
    for position, attribute in enumerate(attributes):
        values = list(dict.fromkeys(each[position] for each in parts.values()))
        _require_apart(values, f"groups in `{attribute.column}`")
        cells.append(f"{_attribute(model, attribute, values)} AS {columns[position]}")
    cases = [" OR ".join(f"{column} IS NULL" for column in columns) + " THEN NULL"]
    for name in model.groups:
        tests = [
            f"{column} = {literal(part)}" for column, part in zip(columns, parts[name], strict=True)
        ]
        cases.append(f"{' AND '.join(tests)} THEN {literal(name)}")
    name_of_group = _case(cases, otherwise=literal(free_name("other", model.groups)))
    return _with(name_of_group, ",\n".join(cells))


def _attribute(model: Model, attribute: Attribute, known: list[str]) -> str:
    """Give an attribute's part of the group's name. It is `GAP` if it is missing or new."""
    column = _Column.of(model, attribute.column)
    kind = column.type.kind
    cases = [f"cell = {GAP} THEN {GAP}"]
    holds, fails = (literal(" ".join(attribute.outcome(each).split())) for each in (True, False))
    if len(model.attributes) == 1:  # only an intersection's parts have their spaces tidied
        holds, fails = (literal(attribute.outcome(each)) for each in (True, False))
    if attribute.sign == "!=":
        holds, fails = fails, holds

    if attribute.sign in ORDERS or (kind == "numbers" and not column.type.codes):
        if attribute.sign is None:
            cases += [f"cell = {_number(float(value))} THEN {literal(value)}" for value in known]
            cases.append(f"cell IS NOT NULL THEN {GAP}")
        else:
            sign = attribute.sign if attribute.sign in ORDERS else "="
            test = f"cell {sign} {_number(attribute.number(column.type))}"
            cases += [f"{test} THEN {holds}", f"cell IS NOT NULL THEN {fails}"]
        return _with(_case(cases), f"{column.number()} AS cell")

    na = model.inputs.reading.conventions.dialect.na
    words = None if kind == "text" else words_for_missing(MISSING, na, column.type.no_value)
    cell = column.text(words)
    if kind == "booleans":
        cases.append("cell NOT IN ('true', 'false', '1', '0', '1.0', '0.0') THEN NULL")
    if attribute.sign is None:
        cases += [f"{spells('cell', value)} THEN {literal(value)}" for value in known]
        if len(model.attributes) == 1:  # the reader would split such a name, to compare its parts
            cases.append("cell GLOB '*[\",]*' THEN NULL")
        cases.append(f"{is_sure('cell', known)} THEN {GAP}")
        return _with(_case(cases), f"{cell} AS cell")

    matches = spells if kind == "booleans" else spells_plainly
    cases.append(f"{matches('cell', attribute.value)} THEN {holds}")
    if kind != "booleans" and meaning(attribute.value) in BOOLEANS.values():
        cases.append("cell IN ('true', 'false') THEN NULL")  # it depends on the other rows
    others = model.inputs.known_values(attribute.column)
    cases += [f"{spells('cell', value)} THEN {fails}" for value in others or []]
    is_new = is_sure("cell", [attribute.value, *(others or [])])
    cases.append(f"{is_new} THEN {fails if others is None else GAP}")
    return _with(_case(cases), f"{cell} AS cell")


def _require_apart(names: Iterable[str], what: str) -> None:
    seen: dict[str, str] = {}
    for name in names:
        if seen.setdefault(meaning(name), name) != name:
            refuse(f"the {what} include both `{seen[meaning(name)]}` and `{name}`")


def _case(cases: list[str], *, of: str = "", otherwise: str | None = None) -> str:
    lines = [f"WHEN {each}" for each in cases]
    if otherwise is not None:
        lines.append(f"ELSE {otherwise}")
    return f"CASE {of}".strip() + "\n" + _indented("\n".join(lines)) + "\nEND"


def _with(expression: str, named_cells: str) -> str:
    return f"(SELECT {expression} FROM (SELECT\n{_indented(named_cells)}\n))"


def _indented(sql: str) -> str:
    """Indent each line. A line break within a quoted name is part of the name, and stays."""
    quoted_or_break = r""""[^"]*"|'[^']*'|\n"""
    return "  " + re.sub(quoted_or_break, lambda part: "\n  " if part[0] == "\n" else part[0], sql)


def _cell(name: str) -> str:
    """Name a table's column in full, or SQLite would take one that is absent as text."""
    return f"input.{identifier(name)}"


def _number(number: float) -> str:
    return repr(float(number)).replace("inf", "9e999")
