"""The page that introduces the reports and links to them."""

from pathlib import Path

from fairteach.report.page import Results, index


def main(
    datasets: list[str], others: list[str], reports: list[Path], lecture: list[Path], html: Path
) -> None:
    html.write_text(
        index([Results(".", name) for name in datasets], others, lecture=bool(lecture)),
        encoding="utf-8",
    )
