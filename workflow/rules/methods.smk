# The entries under `methods:`, our own peers among them, in the tables and on the frontier.

from functools import cache

from fairteach.pipeline.fingerprints import method_files
from fairteach.pipeline.fingerprints import source_hash

PURPOSE = "methods|frontier"
METHOD_FILE = "data/{dataset}/{seed}/{purpose}/{name}.parquet"


@cache
def method_code(name):
    estimator = P.methods[name].estimator
    try:
        files = method_files(estimator.partition(":")[0], HOME)
    except SyntaxError as error:
        stop(f"Correct the source of {estimator}: {error}.")
    if not files:
        stop(f"methods.{name}: {estimator} is neither installed nor in {HOME}.")
    for path in files:
        if not path.is_relative_to(PACKAGE) and "site-packages" not in path.parts:
            require_dvc_can_see(path, "src")
    return source_hash(files)


def method_spec(wildcards):
    spec = PLAIN["methods"][wildcards.name]
    return {key: spec[key] for key in ("estimator", "parameters", "tolerance", "student")}


def method_students(wildcards):
    if wildcards.purpose == "frontier":
        return P.frontier.students
    return ["logistic" if sees_group(wildcards) else "logistic_without_group"]


def method_tolerances(wildcards):
    """In the tables: that under `parameters`, or else the data set's."""
    method = P.methods[wildcards.name]
    if not method.tolerance:
        return [None]
    if wildcards.purpose == "frontier":
        return method.tolerances or P.frontier.tolerances
    return [method.parameters.get(method.tolerance, entry("max_gap")(wildcards))]


def method_needs(key):
    return lambda w, attempt: getattr(P.methods[w.name].resources, key) * 2 ** (attempt - 1)


def supplied_file(wildcards):
    path = resolve(P.methods[wildcards.name].predictions.replace("{dataset}", wildcards.dataset))
    if not path.is_file():
        stop(f"There is no file {path}. Correct methods.{wildcards.name}, or give it `datasets`.")
    require_dvc_can_see(path)
    return path


def method_predictions(purpose):
    """An input function for every method's file of every seed."""

    def files(wildcards):
        methods = P.methods_of(wildcards.dataset)
        names = [name for name in methods if purpose == "methods" or methods[name].frontier]
        values = {"purpose": purpose, "name": names, "seed": seeds(wildcards)}
        return expand(METHOD_FILE, dataset=wildcards.dataset, **values)

    return files


rule method:
    input:
        known=rules.split.output.known,
        test=rules.split.output.test,
    output:
        predictions=METHOD_FILE,
    log:
        "logs/method/{dataset}/{seed}/{purpose}/{name}.log",
    benchmark:
        "benchmarks/method/{dataset}/{seed}/{purpose}/{name}.tsv"
    wildcard_constraints:
        dataset=TABLES,
        purpose=PURPOSE,
        name=any_of(name for name, method in P.methods.items() if method.estimator),
    group:
        "score"
    resources:
        mem_mb=method_needs("mem_mb"),
        runtime=method_needs("minutes"),
        gpu=lambda wildcards: P.methods[wildcards.name].resources.gpu,
    params:
        **step(
            "teaching.method",
            name=lambda wildcards: wildcards.name,
            spec=method_spec,
            students=method_students,
            tolerances=method_tolerances,
            criterion=criterion,
            objective=entry("objective"),
            purpose=lambda wildcards: wildcards.purpose,
            l2=P.logistic.l2,
            seed=seed,
            watch=lambda wildcards: method_code(wildcards.name),
            extras={"home": str(HOME)},
        ),
    shell:
        STEP


rule supplied:
    input:
        test=rules.split.output.test,
    output:
        predictions=METHOD_FILE,
    log:
        "logs/supplied/{dataset}/{seed}/{purpose}/{name}.log",
    benchmark:
        "benchmarks/supplied/{dataset}/{seed}/{purpose}/{name}.tsv"
    wildcard_constraints:
        dataset=TABLES,
        purpose=PURPOSE,
        name=any_of(name for name, method in P.methods.items() if method.predictions),
    group:
        "score"
    resources:
        mem_mb=method_needs("mem_mb"),
        runtime=method_needs("minutes"),
    params:
        **step(
            "teaching.supplied",
            name=lambda wildcards: wildcards.name,
            student=lambda w: P.methods[w.name].student + "_without_group" * (not sees_group(w)),
            nearest=lambda w: None if w.purpose == "frontier" else entry("max_gap")(w),
            seed=seed,
            watch=lambda wildcards: file_hash(supplied_file(wildcards)),
            extras=lambda wildcards: {"file": str(supplied_file(wildcards))},
        ),
    shell:
        STEP
