# Raw files, the table made from them, and its splits.


def raw_files(name):
    """The files that the workflow fetches or draws. A user's own file stays where it is."""
    source = P.datasets[name].source
    if source.download:
        folder = "private" if source.download.private else "raw"
        return [f"{folder}/{name}/{file}" for file in source.download.sha256]
    return [f"raw/{name}/simulated.csv"] if source.simulate else []


def own_file(wildcards):
    file = P.datasets[wildcards.dataset].source.file
    if file and not resolve(file).is_file():
        stop(f"There is no file {file}. Correct datasets.{wildcards.dataset}.source.file.")
    if file and "DVC_ROOT" in os.environ and Path(os.path.normpath(file)).parts[0] != "data":
        stop(f"DVC would not notice a change to {file}. Move it into data/.")
    return resolve(file) if file else None


for name, dataset in P.datasets.items():
    if dataset.source.download:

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
                    "download",
                    label=f"download_{name}",
                    names=list(dataset.source.download.sha256),
                    watch=json.dumps(dataset.source.download.sha256),
                    extras={
                        "spec": PLAIN["datasets"][name]["source"]["download"],
                        "folder": P.download_folder and str(resolve(P.download_folder)),
                    },
                ),
            shell:
                STEP

    elif dataset.source.simulate:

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
                **step("simulate", label=f"simulate_{name}", n_rows=dataset.source.simulate),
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
    group:
        "prepare"
    resources:
        **needs(mem_mb=1000, minutes=5),
    params:
        **step(
            "preprocess",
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
        train="data/{dataset}/{seed}/train.parquet",
        validation="data/{dataset}/{seed}/validation.parquet",
        test="data/{dataset}/{seed}/test.parquet",
    log:
        "logs/split/{dataset}/{seed}.log",
    benchmark:
        "benchmarks/split/{dataset}/{seed}.tsv"
    group:
        "prepare"
    resources:
        **needs(mem_mb=500, minutes=5),
    params:
        **step("split", "split", seed=seed),
    shell:
        STEP
