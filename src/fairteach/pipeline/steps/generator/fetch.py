"""Put a pretrained model's files among the results, where jobs with no network find them."""

from pathlib import Path

from fairteach.embeddings.weights import fetch, require_extra


def main(model: str, role: str, names: list[str], files: list[Path]) -> None:
    if role == "judge":
        require_extra()  # now, and not once the generator is trained
    fetch(model, dict(zip(names, files, strict=True)))
