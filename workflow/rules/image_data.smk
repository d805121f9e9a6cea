# From a folder of images to mapped bytes, labels and groups.
# All that holds or can draw an image is under private/, which DVC does not push.

PRIVATE = "private/{dataset}-images"


def image_files(part, attribute="group", moved=False):
    """One part's labels, images and, if `moved`, counterfactuals."""
    files = [f"by_{attribute}/{part}.parquet", f"pixels/{part}.npy", f"counterfactuals/{part}.npy"]
    return [f"{PRIVATE}/{name}" for name in files[: 2 + moved]]


def image_job(gpu=False):
    return needs(mem_mb=P.images.mem_mb, minutes=P.images.minutes, gpu=gpu)


def hardware(wildcards):
    return {
        "device": device(wildcards),
        "precision": P.images.precision,
        "compile": P.images.compile,
    }


def from_folder(*, tracked):
    """What a step that reads the user's own folder, if there is one, must watch or be told."""

    def value(wildcards):
        folder = own_folder(wildcards.dataset)
        if not folder:
            return "" if tracked else {}
        if not folder.exists():
            stop(f"There is no {folder}. Correct datasets.{wildcards.dataset}.source.folder.")
        require_dvc_can_see(folder)
        return folder_hash(folder) if tracked else {"raw": str(folder)}

    return value


rule catalogue:
    input:
        raw=lambda wildcards: raw_files(wildcards.dataset),
    output:
        catalogue=f"{PRIVATE}/catalogue.parquet",
        summary="data/{dataset}/summary.json",
    log:
        "logs/catalogue/{dataset}.log",
    benchmark:
        "benchmarks/catalogue/{dataset}.tsv"
    wildcard_constraints:
        dataset=IMAGES,
    resources:
        **needs(mem_mb=2000, minutes=20),
    params:
        **step(
            "data.catalogue",
            "split",
            **{key: entry("images", key) for key in ("table", "part", "subset_of")},
            watch=from_folder(tracked=True),
            extras=from_folder(tracked=False),
        ),
    shell:
        STEP


rule crop:
    input:
        raw=lambda wildcards: raw_files(wildcards.dataset),
        catalogue=rules.catalogue.output.catalogue,
    output:
        pixels=[image_files(part)[1] for part in PARTS],
    log:
        "logs/crop/{dataset}.log",
    benchmark:
        "benchmarks/crop/{dataset}.tsv"
    wildcard_constraints:
        dataset=IMAGES,
    priority: -1  # a misspelt attribute should stop the run first
    resources:
        **image_job(),
    params:
        **step(
            "data.crop",
            "images.side",
            crop=entry("images", "crop"),
            watch=from_folder(tracked=True),
            extras=from_folder(tracked=False),
        ),
    shell:
        STEP


def attribute(wildcards):
    """The attribute that a generator edits: the data set's group, or one of `also_edit`."""
    main = P.datasets[wildcards.dataset].images.group
    return main if wildcards.attribute == "group" else wildcards.attribute


rule label:
    input:
        catalogue=rules.catalogue.output.catalogue,
    output:
        rows=[image_files(part, "{attribute}")[0] for part in PARTS],
    log:
        "logs/label/{dataset}/{attribute}.log",
    benchmark:
        "benchmarks/label/{dataset}/{attribute}.tsv"
    wildcard_constraints:
        dataset=IMAGES,
    resources:
        **needs(mem_mb=2000, minutes=5),
    params:
        **step("data.label", label_by=entry("images", "label"), group_by=attribute),
    shell:
        STEP
