# Raw files, the table made from them, and its splits.


def raw_files(name):
    """The files that the workflow fetches or draws. A user's own file stays where it is."""
    source = P.datasets[name].source
    if own_folder(name):
        return []
    if source.draw:
        return [f"raw/{name}/drawn.zip"]
    if source.download:
        folder = "private" if source.download.private else "raw"
        return [f"{folder}/{name}/{file}" for file in source.download.checksums]
    return [f"raw/{name}/simulated.csv"] if source.simulate else []


def own_folder(name):
    """The folder of images that the user names, or has put in data/ to save the download."""
    source, usual = P.datasets[name].source, HOME / "data" / name
    if source.folder:
        return resolve(source.folder)
    return usual if P.datasets[name].images and source.download and usual.exists() else None


def require_dvc_can_see(path, folder="data"):
    if UNDER_DVC and Path(os.path.relpath(path, HOME)).parts[0] != folder:
        stop(f"DVC would not notice a change to {path}. Move it into {folder}/.")


def own_file(wildcards):
    file = P.datasets[wildcards.dataset].source.file
    if not file:
        return None
    if not resolve(file).is_file():
        stop(f"There is no file {file}. Correct datasets.{wildcards.dataset}.source.file.")
    require_dvc_can_see(resolve(file))
    return resolve(file)


for name, dataset in P.datasets.items():
    if dataset.source.download and raw_files(name):

        rule:
            name:
                f"download_{name}"
            output:
                raw=raw_files(name),
            log:
                f"logs/download_{name}.log",
            benchmark:
                f"benchmarks/download_{name}.tsv"
            localrule: True  # compute nodes often have no network
            resources:
                **needs(mem_mb=500, minutes=10),
            params:
                **step(
                    "data.download",
                    label=f"download_{name}",
                    names=list(dataset.source.download.checksums),
                    watch=json.dumps(dataset.source.download.checksums),
                    extras={
                        "spec": PLAIN["datasets"][name]["source"]["download"],
                        "folder": P.download_folder and str(resolve(P.download_folder)),
                    },
                ),
            shell:
                STEP

    elif dataset.source.simulate or dataset.source.draw:

        rule:
            name:
                f"simulate_{name}"
            output:
                raw=raw_files(name),
            log:
                f"logs/simulate_{name}.log",
            benchmark:
                f"benchmarks/simulate_{name}.tsv"
            localrule: True
            resources:
                **needs(mem_mb=500, minutes=5),
            params:
                **step(
                    "data.draw" if dataset.images else "simulate",
                    label=f"simulate_{name}",
                    count=dataset.source.simulate or dataset.source.draw,
                ),
            shell:
                STEP


rule preprocess:
    input:
        raw=lambda wildcards: raw_files(wildcards.dataset),
    output:
        table="data/{dataset}/table.parquet",
        summary="data/{dataset}/summary.json",
    log:
        "logs/preprocess/{dataset}.log",
    benchmark:
        "benchmarks/preprocess/{dataset}.tsv"
    wildcard_constraints:
        dataset=TABLES,
    group:
        "prepare"
    resources:
        **needs(mem_mb=1000, minutes=5),
    params:
        **step(
            "data.preprocess",
            layout=entry("layout"),
            watch=lambda w: file_hash(own_file(w)) if own_file(w) else "",
            extras=lambda w: {"raw": str(own_file(w))} if own_file(w) else {},
        ),
    shell:
        STEP


rule split:
    input:
        table=rules.preprocess.output.table,
    output:
        known="data/{dataset}/{seed}/known.parquet",
        train="data/{dataset}/{seed}/train.parquet",
        validation="data/{dataset}/{seed}/validation.parquet",
        test="data/{dataset}/{seed}/test.parquet",
    log:
        "logs/split/{dataset}/{seed}.log",
    benchmark:
        "benchmarks/split/{dataset}/{seed}.tsv"
    wildcard_constraints:
        dataset=TABLES,
    group:
        "prepare"
    resources:
        **needs(mem_mb=500, minutes=5),
    params:
        **step("data.split", "split", seed=seed),
    shell:
        STEP
