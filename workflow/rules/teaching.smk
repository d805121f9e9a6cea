# Teachers, students and their predictions. No teacher is given test rows.

TEACHER = "models/{dataset}/{seed}/{ablation}{method}.safetensors"
STUDENT = "models/{dataset}/{seed}/{ablation}students/{method}.safetensors"
FEATURES = "private/{dataset}-images/{ablation}features/{part}.parquet"


def taught_by(kind):
    return [name for name, method in IMAGE_METHODS.items() if method.teacher == kind]


def teachers_of(w):
    methods = taught_methods(images=on_images(w))
    return [name for name, method in methods.items() if method.teacher]


def teacher_step(w):
    if w.method == "fixed_mixes":
        return "teachers.fit_fixed_mixes"
    return "teachers.learn_policy" if is_policy(w) else "teachers.search_mix"


def is_policy(w):
    return w.method in taught_by("policy")


def teaches_networks(w):
    """On the full route, the policy learns on whole networks and has no linear head."""
    return on_images(w) and is_policy(w) and P.images.route == "full"


def is_calibrated(w):
    """Other teachers of images teach their network's last layer again, unless as published."""
    method = METHODS[w.method]
    has_stand_in = method.teacher and not teaches_networks(w)
    return bool(has_stand_in and not method.as_published and P.images.calibrations)


def linear_rows(w):
    """What a linear student learns from: a table's rows, or the frozen features of images."""
    if on_images(w):
        known = [FEATURES.format(part=part, **w) for part in ("train", "validation")]
        return {"known": known, "counterfactuals": FEATURES.format(part="counterfactuals", **w)}
    if is_policy(w):  # it needs to know which are the validation rows
        known = [*rows(w, "train"), *rows(w, "validation")]
    else:
        known = rows(w, "known")
    if setting(w, "ablation") == "flip_only" and not is_policy(w):
        return {"known": known}
    return {"known": known, "counterfactuals": counterfactuals(w, "known")}


def teacher_inputs(w):
    if not teaches_networks(w):
        return linear_rows(w)
    return {
        "train_images": rows(w, "train", moved=True),
        "validation_images": rows(w, "validation"),
    }


def network_settings(w):
    """A teacher that trains no network is not given their settings, nor rerun for them."""
    if not teaches_networks(w):
        return {}
    return {"networks": {name: setting(w, name) for name in ("student", "mirror", "hardware")}}


def pixel_scale(w):
    return f"{folder(P.owner_of(name_of(w)), 'data')}/pixels/scale.json"


def student_inputs(w):
    method = METHODS[w.method]
    files = {
        "train": rows(w, "train", moved=not method.real_only),
        "teacher": [TEACHER.format(**w)] if method.teacher else [],
        "scale": pixel_scale(w),
    }
    if is_calibrated(w):
        files["validation"] = rows(w, "validation")
    return files


def calibration_settings(w):
    if not is_calibrated(w):
        return {}
    names = ["calibrations", "head_rows", "goal", "gft", "gft_tuned", "l2"]
    return {"calibration": {name: setting(w, name) for name in names}}


def students(w):
    """On a table, a teacher's file holds its student, and the fixed mixes share one."""
    if w.ablation:
        methods = ["gft_tuned"]
    elif on_images(w):
        methods = [*IMAGE_METHODS, *ENSEMBLE_METHODS]
    else:
        methods = ["fixed_mixes", *teachers_of(w)]
    return expand(STUDENT if on_images(w) else TEACHER, method=methods, **w)


def flip_test_rows(w):
    """Only the plain run's predictions get a flip test."""
    return {} if w.ablation else {"examined": examiner(w)}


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
        **step("students.freeze_features"),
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
        **needs(mem_mb=2000, minutes=60, network=teaches_networks),
    params:
        **step(teacher_step, network_settings),
    shell:
        STEP


use rule gft as mix_students with:
    wildcard_constraints:
        method=any_of([*taught_by("search"), "fixed_mixes"]),
    group:
        on_tables("mixes")
    resources:
        **needs(mem_mb=2000, minutes=10),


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
        **step("students.teach_network", calibration_settings),
    shell:
        STEP


rule predict:
    input:
        unpack(flip_test_rows),
        rows=lambda w: rows(w, "test"),
        models=students,
    output:
        predictions="data/{dataset}/{seed}/{ablation}predictions.parquet",
    log:
        "logs/{dataset}/{seed}/{ablation}predictions.log",
    group:
        on_tables("score")
    threads: P.threads
    resources:
        **needs(mem_mb=500, minutes=5, network=True),
    params:
        **step("students.apply_students"),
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
        **step("students.debias_network", {"seed": P.images.seeds[0]}),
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
        **step("methods.trace_mixes", PLAIN["frontier"]),
    shell:
        STEP
