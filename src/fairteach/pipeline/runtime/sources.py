"""Find the raw files of a data set, and those of a pretrained backbone."""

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


def users_folder(name: str, dataset: DatasetSettings, home: Path) -> Path | None:
    """Find the folder of images that the user names, or has put in data/ to save the download."""
    if dataset.source.folder:
        return home / Path(dataset.source.folder).expanduser()
    usual = home / "data" / name
    return usual if dataset.images and dataset.source.download and usual.exists() else None


def users_source(name: str, dataset: DatasetSettings, home: Path) -> Path | None:
    """Find the user's own file or folder, if the data set has one."""
    file = dataset.source.file
    path = home / Path(file).expanduser() if file else users_folder(name, dataset, home)
    if path is None:
        return None
    exists = path.is_file() if file else path.exists()
    if not exists:
        key = "file" if file else "folder"
        raise InputError(f"There is no {key} {file or path}. Correct datasets.{name}.source.{key}.")
    require_dvc_can_see(path, home, "data")
    return path


def raw_files(name: str, dataset: DatasetSettings, home: Path) -> list[str]:
    """List the files that the workflow fetches or draws. A user's own file stays where it is."""
    source = dataset.source
    if users_folder(name, dataset, home):
        return []
    if source.draw:
        return [f"raw/{name}/drawn.zip"]
    if source.download:
        folder = "private" if source.download.private else "raw"
        return [f"{folder}/{name}/{file}" for file in source.download.checksums]
    return [f"raw/{name}/simulated.csv"] if source.simulate else []


def keep_downloads(results: Path, name: str, files: list[str]) -> None:
    """Link a data set's downloaded files into DOWNLOADS, where the next download finds them."""
    for file in map(results.joinpath, files):
        if file.exists():
            kept = results / DOWNLOADS / name / file.name
            kept.parent.mkdir(parents=True, exist_ok=True)
            with suppress(OSError):  # it is kept already, or there are no hard links here
                os.link(file, kept)


def backbone_files(role: str) -> dict[str, str]:
    """Give the place among the results of each file of the `critic` or the `judge`."""
    names = {"critic": weights.TIMM_FILES, "judge": weights.VISION_FILES}[role]
    return {name: f"private/backbones/{role}/{name}" for name in names}


def backbone_identity(role: str, model: str, home: Path) -> str:
    """Identify a model of the hub by its name, and a folder by its content, wherever it lies."""
    folder = home / Path(model).expanduser()
    if not folder.is_dir():
        return model
    require_dvc_can_see(folder, home, "data")
    files = map(folder.joinpath, backbone_files(role))
    return text_hash(*(file_hash(file) for file in files if file.is_file()))
