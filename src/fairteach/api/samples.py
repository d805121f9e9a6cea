"""The work of `fairteach audit-samples` and `fairteach select-samples`."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fairteach.api.audit import above_limits, parse_limits
from fairteach.api.kept_samples import check_output, write_samples
from fairteach.api.sample_files import SampleFiles
from fairteach.data.selection import in_column_units
from fairteach.data.settings import Dialect
from fairteach.embeddings.embedder import EmbeddedColumn
from fairteach.report.render import Report
from fairteach.report.samples import NamedCopy, SampleOrigin, samples_report
from fairteach.report.samples_selection import selection_report
from fairteach.samples.audit import audit_samples
from fairteach.samples.choice import Pool, Shares, check_request
from fairteach.samples.selection import Selection, select_and_audit
from fairteach.samples.shares import CRITERIA
from fairteach.samples.verdict import MEASURES, SampleAudit


@dataclass(frozen=True)
class SampleFilesAudit:
    """The result of `audit_sample_files`.

    Attributes
    ----------
    audit : SampleAudit
        What `audit_samples` gave.
    report : Report
        The same for the terminal, as a page or as JSON.
    reader_notes : list of str
        How the files were read, where that was not routine.
    broken_limits : list of str
        A sentence for each limit that is not met.
    """

    audit: SampleAudit
    report: Report
    reader_notes: list[str]
    broken_limits: list[str]


def audit_sample_files(
    real_path: Path,
    generated_path: Path,
    dialect: Dialect,
    *,
    groups: Sequence[str] = (),
    label: str | None = None,
    drop: Sequence[str] = (),
    text: str | None = None,
    embed: str | None = None,
    fail_above: Sequence[str] = (),
) -> SampleFilesAudit:
    """Read real and generated samples, audit them, and build the report.

    Parameters
    ----------
    real_path, generated_path : Path
        Tables, `.npy` or `.npz` files, or folders or zip files of images. The generated file's
        columns are read as the real file's were.
    dialect : Dialect
        How to read the tables.
    groups : sequence of str
        Columns or comparisons. For images the default is the subfolder. For an array, the one group
        may be the path of another array.
    label : str, optional
        A column or comparison to learn from the generated samples, and to test on the real ones.
    drop : sequence of str
        Columns to leave out.
    text : str, optional
        A column of texts, which are then the samples.
    embed : str, optional
        The pretrained model for images or texts, in place of the default one.
    fail_above : sequence of str
        Limits on deltas or on criteria of the shares, such as "js=0.05".

    Returns
    -------
    SampleFilesAudit
    """
    limits = parse_limits(fail_above, [*MEASURES, "extended", *CRITERIA])
    files = SampleFiles.read(
        real_path, generated_path, dialect, groups=groups, drop=drop, text=text, embed=embed
    )
    real_labels = None
    generated_labels = None
    if label:
        label = in_column_units(files.real.table, label)
        real_labels = files.real.labels(label, new_rows=False)
        generated_labels = files.generated.labels(label, new_rows=True)

    embedder = files.open_embedder(embed)
    audit = audit_samples(
        *files.features(embedder),
        real_groups=files.real_groups,
        generated_groups=files.generated_groups,
        real_labels=real_labels,
        generated_labels=generated_labels,
    )
    copies = [
        NamedCopy(files.generated.sample_name(copy), files.real.sample_name(original), exact)
        for copy, original, exact in audit.copies.pairs.itertuples(index=False)
    ]
    report = samples_report(audit, _origin(files, embedder), copies)
    broken_limits = above_limits({**audit.gaps["delta"], **audit.shares["value"]}, limits)
    return SampleFilesAudit(audit, report, files.reader_notes(routine=False), broken_limits)


@dataclass(frozen=True)
class SampleFilesSelection:
    """The result of `select_sample_files`.

    Attributes
    ----------
    selection : Selection
        What `select_samples` gave.
    report : Report
        The same for the terminal, as a page or as JSON.
    file_notes : list of str
        How the files were read and written, where that was not routine.
    """

    selection: Selection
    report: Report
    file_notes: list[str]


def select_sample_files(
    real_path: Path,
    generated_path: Path,
    dialect: Dialect,
    out: Path,
    *,
    n: int,
    shares: Shares = "real",
    groups: Sequence[str] = (),
    drop: Sequence[str] = (),
    text: str | None = None,
    embed: str | None = None,
    seed: int = 0,
) -> SampleFilesSelection:
    """Read real and generated samples, write those that are kept, and build the report.

    Parameters
    ----------
    real_path, generated_path, dialect, groups, text, embed
        As for `audit_sample_files`.
    out : Path
        A new folder for images, and else a file of the generated samples' kind.
    n, shares
        As for `select_samples`.
    drop : sequence of str
        Columns that do not count in the choice. The output has them too.
    seed : int, default 0
        The seed of the choice and of the audits.

    Returns
    -------
    SampleFilesSelection
    """
    check_request(n, shares)
    files = SampleFiles.read(
        real_path, generated_path, dialect, groups=groups, drop=drop, text=text, embed=embed
    )
    check_output(out, files)
    embedder = files.open_embedder(embed)
    pool = Pool.read(*files.features(embedder), files.real_groups, files.generated_groups)
    if files.real.kind == files.generated.kind == "texts":
        pool = pool.with_texts(files.real.texts + files.generated.texts)
    selection = select_and_audit(pool, n, shares, seed)
    writer_notes = write_samples(out, files, selection.positions)
    report = selection_report(selection, _origin(files, embedder, writer_notes), shares, str(out))
    return SampleFilesSelection(selection, report, files.reader_notes(routine=False) + writer_notes)


def _origin(
    files: SampleFiles, embedder: EmbeddedColumn | None, writer_notes: Sequence[str] = ()
) -> SampleOrigin:
    names = (files.real.path.name, files.generated.path.name)
    return SampleOrigin(*names, files.groups, embedder, [*files.reader_notes(), *writer_notes])
