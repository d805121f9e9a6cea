# Teachers, students and their predictions. No teacher is given test rows.

TEACHER = "models/{dataset}/{seed}/{ablation}{method}.safetensors"
STUDENT = "models/{dataset}/{seed}/{ablation}students/{method}.safetensors"
FEATURES = "private/{dataset}-images/{ablation}features/{part}.parquet"


def taught_by(kind):
    return [name for name, method in METHODS.items() if method.teacher == kind]


def linear_rows(w):
    """What a linear student learns from: a table's rows, or the frozen features of images."""
    if on_images(w):
        names = ("train", "validation", "counterfactuals")
        return {part: FEATURES.format(part=part, **w) for part in names}
    parts = {part: rows(w, part)[0] for part in ("train", "validation")}
    return parts | {"counterfactuals": counterfactuals(w, "known")}


def teacher_step(w):
    """A teacher of images learns on whole networks, or on a head that is calibrated by them."""
    if w.method == "fixed_mixes":
        return "fixed_mixes"
    method = METHODS[w.method]
    if method.teacher == "search":
        return "search_calibrated" if on_images(w) else "search"
    if on_images(w) and P.images.route == "full":
        return "gft_network"
    return "gft_calibrated" if on_images(w) and not method.as_published else "gft"


def trains_networks(w):
    return teacher_step(w).endswith(("_network", "_calibrated"))


def teacher_inputs(w):
    kind = teacher_step(w)
    if kind == "gft_network":
        return {"train": rows(w, "train", moved=True), "validation": rows(w, "validation")}
    files = linear_rows(w)
    if kind == "gft":
        return files
    parts = [files.pop("train"), files.pop("validation")]
    if on_images(w):
        train = rows(w, "train", moved=not METHODS[w.method].real_only)
        images = {"train_images": train, "validation_images": rows(w, "validation")}
        return {"known": parts} | files | images
    known = {"known": rows(w, "known")}
    return known if setting(w, "ablation") == "flip_only" else known | files


def student_inputs(w):
    method = METHODS[w.method]
    train = rows(w, "train", moved=not method.real_only)
    return {"train": train, "teacher": [TEACHER.format(**w)] if method.teacher else []}


def students(w):
    """On a table, a teacher's file holds its student, and the fixed mixes share one."""
    if w.ablation:
        methods = ["gft_tuned"]
    elif w.scored == "validation-predictions":
        methods = ["real"]
    elif on_images(w):
        methods = list(IMAGE_METHODS)
    else:
        teachers = [name for name, m in taught_methods(images=False).items() if m.teacher]
        methods = ["fixed_mixes", *teachers]
    return expand(STUDENT if on_images(w) else TEACHER, method=methods, **w)


rule features:
    input:
        train_images=lambda w: rows(w, "train", moved=True),
        validation_images=lambda w: rows(w, "validation", moved=True),
        guide=lambda w: classifier(w, "guide"),
    output:
        **{part: FEATURES.replace("{part}", part) for part in (*PARTS[:2], "counterfactuals")},
    log:
        "logs/{dataset}/{ablation}features.log",
    priority: 2
    threads: P.threads
    resources:
        **needs(mem_mb=2000, minutes=30, network=True),
    params:
        **step("teaching.features"),
    shell:
        STEP


rule gft:
    input:
        unpack(teacher_inputs),
    output:
        model=TEACHER,
    log:
        "logs/{dataset}/{seed}/{ablation}{method}.log",
    wildcard_constraints:
        method=any_of(taught_by("policy")),
    priority: 1
    resources:
        **needs(mem_mb=2000, minutes=60, network=trains_networks),
    params:
        **step(lambda w: f"teaching.{teacher_step(w)}"),
    shell:
        STEP


use rule gft as mix_students with:
    wildcard_constraints:
        method=any_of([*taught_by("search"), "fixed_mixes"]),
    group:
        on_tables("mixes")
    resources:
        **needs(mem_mb=2000, minutes=10, network=trains_networks),


rule student:
    input:
        unpack(student_inputs),
    output:
        model=STUDENT,
    log:
        "logs/{dataset}/{seed}/{ablation}students/{method}.log",
    wildcard_constraints:
        dataset=IMAGES,
        method=any_of(IMAGE_METHODS),
    threads: P.threads
    resources:
        **needs(mem_mb=2000, minutes=30, network=True),
    params:
        **step("teaching.student"),
    shell:
        STEP


rule predict:
    input:
        unpack(
            lambda w: {} if w.ablation or w.scored != "predictions" else {"examined": examiner(w)}
        ),
        rows=lambda w: rows(w, "test" if w.scored == "predictions" else "validation"),
        models=students,
    output:
        predictions="data/{dataset}/{seed}/{ablation}{scored}.parquet",
    log:
        "logs/{dataset}/{seed}/{ablation}{scored}.log",
    wildcard_constraints:
        scored="predictions|validation-predictions",
    group:
        on_tables("score")
    threads: P.threads
    resources:
        **needs(mem_mb=500, minutes=5, network=True),
    params:
        **step("teaching.predict"),
    shell:
        STEP


rule debias:
    input:
        **{
            method: f"models/{{dataset}}/{P.images.seeds[0]}/{method}.safetensors"
            for method in ("gft", "gft_tuned")
        },
        train=lambda w: rows(w, "train", moved=True),
        test=lambda w: rows(w, "test"),
    output:
        shares="training/{dataset}/bias/{level}-shares.parquet",
        progress="training/{dataset}/bias/{level}-progress.parquet",
    log:
        "logs/{dataset}/debias/{level}.log",
    threads: P.threads
    resources:
        **needs(mem_mb=2000, minutes=30, network=True),
    params:
        **step("teaching.debias", {"seed": P.images.seeds[0]}),
    shell:
        STEP


rule frontier_mixes:
    input:
        **{"counterfactuals": lambda w: counterfactuals(w, "known")} if P.frontier.tuned_mix else {},
        known=rules.split.output.known,
        test=rules.split.output.test,
    output:
        predictions="data/{dataset}/{seed}/frontier.parquet",
    log:
        "logs/{dataset}/{seed}/frontier.log",
    wildcard_constraints:
        dataset=TABLES,
    resources:
        **needs(mem_mb=2000, minutes=30),
    params:
        **step("teaching.frontier", PLAIN["frontier"]),
    shell:
        STEP
