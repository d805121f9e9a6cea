# The entries under `methods:`, `direct` and our peers among them, in the tables and on the frontier.

METHOD_FILE = "data/{dataset}/{seed}/{purpose}/{name}.parquet"


@cache
def method_code(name):
    """A hash of an estimator's code. Ours counts by what it uses, and a user's by whole files."""
    estimator = P.methods[name].estimator
    module_name, _, class_name = estimator.partition(":")
    try:
        files = fingerprints.method_files(module_name, HOME)
    except SyntaxError as error:
        stop(f"Correct the source of {estimator}: {error}.")
    if not files:
        stop(f"methods.{name}: {estimator} is neither installed nor in {HOME}.")
    if module_name.startswith("fairteach."):
        return fingerprints.code_hash([f"{module_name}.{class_name}"])
    for path in files:
        if not path.is_relative_to(PACKAGE) and "site-packages" not in path.parts:
            require_dvc_can_see(path, "src")
    return fingerprints.source_hash(files)


def supplied_file(w):
    path = resolve(P.methods[w.name].predictions.replace("{dataset}", w.dataset))
    if not path.is_file():
        stop(f"There is no file {path}. Correct methods.{w.name}, or give it `datasets`.")
    require_dvc_can_see(path)
    return path


def is_fitted(w):
    """If not, its predictions were made elsewhere."""
    return bool(P.methods[w.name].estimator)


def method_inputs(w):
    """On images, a peer learns from the cross-fitted scores that direct teaching learns from."""
    folder = f"data/{w.dataset}/{w.seed}"
    if on_images(w):
        return {part: f"{folder}/scores/{part}.parquet" for part in ("known", "test")}
    files = {"test": f"{folder}/test.parquet"}
    if is_fitted(w):
        files["known"] = f"{folder}/known.parquet"
        if w.purpose == "methods":
            files["examined"] = examiner(w)
    return files


def method_needs(w):
    resources = P.methods[w.name].resources
    return resources if is_fitted(w) else replace(resources, gpu=0)


def method_predictions(w, purpose):
    return every(METHOD_FILE, purpose=purpose, name=methods_for(P, w.dataset, purpose))(w)


rule method:
    input:
        unpack(method_inputs),
    output:
        predictions=METHOD_FILE,
    log:
        "logs/{dataset}/{seed}/{purpose}/{name}.log",
    wildcard_constraints:
        purpose="methods|curve|frontier",
        name=any_of(P.methods),
    group:
        lambda w: None if method_needs(w).gpu else "score"
    resources:
        **asks(method_needs),
    params:
        **step(
            lambda w: "methods.run_method" if is_fitted(w) else "methods.take_predictions",
            lambda w: method_settings(P, w.dataset, w.name, w.purpose),
            watch=lambda w: method_code(w.name) if is_fitted(w) else folder_hash(supplied_file(w)),
            extras=lambda w: (
                {"home": str(HOME)} if is_fitted(w) else {"file": str(supplied_file(w))}
            ),
        ),
    shell:
        STEP
