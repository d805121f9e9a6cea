# Raw files, the rows or images made from them, and their splits.


def raw_files(name):
    return sources.raw_files(name, P.datasets[name], HOME)


def users_source(w):
    name = w.get("dataset") or w.egt
    return or_stop(sources.users_source, name, P.datasets[name], HOME)


# It counts by its content, wherever it lies and whatever its date.
USERS_SOURCE = {
    "watch": lambda w: folder_hash(users_source(w)) if users_source(w) else "",
    "extras": lambda w: {"raw": str(users_source(w))} if users_source(w) else {},
}


def raw_step(name):
    source = P.datasets[name].source
    if not source.download:
        return step("data.simulate_raw", {"count": source.simulate or source.draw})
    sources.keep_downloads(RESULTS, name, raw_files(name))
    extras = {
        "earlier": f"{sources.DOWNLOADS}/{name}",
        "spec": PLAIN["datasets"][name]["source"]["download"],
        "folder": P.download_folder and str(resolve(P.download_folder)),
    }
    checksums = source.download.checksums
    return step("data.download_raw", {"names": list(checksums)}, extras, json.dumps(checksums))


for name in filter(raw_files, P.datasets):

    rule:
        name:
            f"{'download' if P.datasets[name].source.download else 'simulate'}_{name}"
        output:
            raw=raw_files(name),
        log:
            f"logs/{name}/raw.log",
        localrule: True  # compute nodes often have no network
        resources:
            **needs(mem_mb=500, minutes=10),
        params:
            **raw_step(name),
        shell:
            STEP


rule preprocess:
    input:
        raw=lambda w: raw_files(w.dataset),
    output:
        table="data/{dataset}/table.parquet",
        summary="data/{dataset}/summary.json",
    log:
        "logs/{dataset}/preprocess.log",
    wildcard_constraints:
        dataset=TABLES,
    group:
        "prepare"
    resources:
        **needs(mem_mb=1000, minutes=5),
    params:
        **step("data.preprocess", lambda w: setting(w, "dataset"), **USERS_SOURCE),
    shell:
        STEP


use rule preprocess as split with:
    input:
        table=rules.preprocess.output.table,
    output:
        **{part: f"data/{{dataset}}/{{seed}}/{part}.parquet" for part in ("known", *PARTS)},
    log:
        "logs/{dataset}/{seed}/split.log",
    params:
        **step("data.split"),


rule catalogue:
    input:
        raw=lambda w: raw_files(w.dataset),
    output:
        catalogue="private/{dataset}-images/catalogue.parquet",
        summary="data/{dataset}/summary.json",
    log:
        "logs/{dataset}/catalogue.log",
    wildcard_constraints:
        dataset=IMAGES,
    resources:
        **needs(mem_mb=2000, minutes=20),
    params:
        **step("data.list_images", lambda w: setting(w, "dataset.images"), **USERS_SOURCE),
    shell:
        STEP


rule crop:
    input:
        raw=lambda w: raw_files(w.dataset),
        catalogue=rules.catalogue.output.catalogue,
    output:
        pixels=[f"private/{{dataset}}-images/pixels/{part}.npy" for part in PARTS],
        scale="private/{dataset}-images/pixels/scale.json",
    log:
        "logs/{dataset}/crop.log",
    priority: -1  # a misspelt attribute should stop the run first
    resources:
        **needs(mem_mb=P.images.mem_mb, minutes=P.images.minutes),
    params:
        **step("data.crop_images", lambda w: setting(w, "dataset.images"), **USERS_SOURCE),
    shell:
        STEP


def attribute(w):
    """The attribute that a generator edits: the data set's group, or one of `also_edit`."""
    name = w.get("attribute") or w.run.removeprefix("by_")
    return P.datasets[w.dataset].images.group if name == "group" else name


rule label:
    input:
        catalogue=lambda w: f"{folder(P.owner_of(w.dataset), 'data')}/catalogue.parquet",
    output:
        rows=[f"private/{{dataset}}-images/by_{{attribute}}/{part}.parquet" for part in PARTS],
    log:
        "logs/{dataset}/by_{attribute}/label.log",
    resources:
        **needs(mem_mb=2000, minutes=5),
    params:
        **step(
            "data.label_images",
            lambda w: {"label_by": setting(w, "dataset.images.label"), "group_by": attribute(w)},
        ),
    shell:
        STEP
