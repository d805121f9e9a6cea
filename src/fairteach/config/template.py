"""The params.yaml that `fairteach init` writes."""

import re
from pathlib import Path

DEFAULTS = Path(__file__).with_name("defaults.yaml")
HEADER = """\
# Every setting of the pipeline. Snakemake and DVC both read this file.
# `null` leaves a value to the preset; the comment starts with that of the `default` preset.
# A value that you write here beats every preset. An unknown key is an error.
"""
SETTING = re.compile(r"(?m)^(?!preset:|results:)( *\w+): (?!#|null|\{)(.+?)(?: # (.*))?$")


def template() -> str:
    """Every key is there, for `dvc exp run -S`. Only the folders and the data sets have values."""

    def blank(match: re.Match[str]) -> str:
        key, value, comment = match.groups()
        return f"{key}: null # {value}" + (f" | {comment}" if comment else "")

    body = DEFAULTS.read_text(encoding="utf-8").partition("\n")[2]
    settings, key, datasets = body.partition("\ndatasets:")
    return HEADER + SETTING.sub(blank, settings) + key + datasets
