"""Where a data set's raw files and a pretrained backbone lie."""

import os
from contextlib import suppress
from pathlib import Path

from fairteach.data.storage import file_hash, text_hash
from fairteach.embeddings import weights
from fairteach.errors import InputError
from fairteach.pipeline.config.schema import DatasetSettings
from fairteach.pipeline.runtime.versioning import require_dvc_can_see

DOWNLOADS = "private/.downloads"
"""Second names for downloaded files. Snakemake deletes a job's outputs before it runs it again."""


def own_folder(name: str, dataset: DatasetSettings, home: Path) -> Path | None:
    """The folder of images that the user names, or has put in data/ to save the download."""
    if dataset.source.folder:
        return home / Path(dataset.source.folder).expanduser()
    usual = home / "data" / name
    return usual if dataset.images and dataset.source.download and usual.exists() else None


def own_source(name: str, dataset: DatasetSettings, home: Path) -> Path | None:
    """The user's own file or folder, if the data set has one."""
    file = dataset.source.file
    path = home / Path(file).expanduser() if file else own_folder(name, dataset, home)
    if path is None:
        return None
    if not (path.is_file() if file else path.exists()):
        key = "file" if file else "folder"
        raise InputError(f"There is no {key} {file or path}. Correct datasets.{name}.source.{key}.")
    require_dvc_can_see(path, home, "data")
    return path


def raw_files(name: str, dataset: DatasetSettings, home: Path) -> list[str]:
    """The files that the workflow fetches or draws. A user's own file stays where it is."""
    source = dataset.source
    if own_folder(name, dataset, home):
        return []
    if source.draw:
        return [f"raw/{name}/drawn.zip"]
    if source.download:
        folder = "private" if source.download.private else "raw"
        return [f"{folder}/{name}/{file}" for file in source.download.checksums]
    return [f"raw/{name}/simulated.csv"] if source.simulate else []


def keep_downloads(results: Path, name: str, files: list[str]) -> None:
    for file in map(results.joinpath, files):
        if file.exists():
            kept = results / DOWNLOADS / name / file.name
            kept.parent.mkdir(parents=True, exist_ok=True)
            with suppress(OSError):  # it is kept already, or there are no hard links here
                os.link(file, kept)


def backbone_files(role: str) -> dict[str, str]:
    names = {"critic": weights.TIMM_FILES, "judge": weights.VISION_FILES}[role]
    return {name: f"private/backbones/{role}/{name}" for name in names}


def backbone_identity(role: str, model: str, home: Path) -> str:
    """A model of the hub counts by its name. A folder counts by its content, wherever it lies."""
    folder = home / Path(model).expanduser()
    if not folder.is_dir():
        return model
    require_dvc_can_see(folder, home, "data")
    files = map(folder.joinpath, backbone_files(role))
    return text_hash(*(file_hash(file) for file in files if file.is_file()))
