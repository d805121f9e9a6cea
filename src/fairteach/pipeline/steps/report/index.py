"""The page that introduces the reports and links to them."""

from pathlib import Path

from fairteach.report.page import Results, index


def main(
    datasets: list[str], others: list[str], reports: list[Path], lecture: list[Path], html: Path
) -> None:
    page = index([Results(".", name) for name in datasets], others, lecture=bool(lecture))
    html.write_text(page, encoding="utf-8")
