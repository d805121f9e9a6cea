# Direct teaching on images: cross-fitted networks, their scores, and the rules taught on those.

MEMBER = "models/{dataset}/{seed}/ensemble/{fold}.safetensors"
SCORES = "data/{dataset}/{seed}/scores/{part}.parquet"


def members(w):
    return expand(MEMBER, dataset=w.dataset, seed=w.seed, fold=range(P.images.ensemble.folds))


def scored_images(w):
    if w.part == "test":
        return {"rows": rows(w, "test")}
    return {"train": rows(w, "train"), "rows": rows(w, "validation")}


rule member:
    input:
        train=lambda w: rows(w, "train"),
    output:
        model=MEMBER,
    log:
        "logs/{dataset}/{seed}/ensemble/{fold}.log",
    wildcard_constraints:
        dataset=IMAGES,
        fold=r"\d+",
    threads: P.threads
    resources:
        **needs(mem_mb=2000, minutes=30, network=True),
    params:
        **step("ensembles.train_member"),
    shell:
        STEP


rule ensemble_scores:
    input:
        unpack(scored_images),
        members=members,
    output:
        scores=SCORES,
    log:
        "logs/{dataset}/{seed}/scores/{part}.log",
    wildcard_constraints:
        dataset=IMAGES,
        part="known|test",
    threads: P.threads
    resources:
        **needs(mem_mb=2000, minutes=10, network=True),
    params:
        **step("ensembles.score_images"),
    shell:
        STEP


rule ensemble_student:
    input:
        members=members,
        known=SCORES.replace("{part}", "known"),
        scale=pixel_scale,
    output:
        model=STUDENT.replace("{ablation}", ""),
    log:
        "logs/{dataset}/{seed}/students/{method}.log",
    wildcard_constraints:
        dataset=IMAGES,
        method=any_of(ENSEMBLE_METHODS),
    resources:
        **needs(mem_mb=P.images.mem_mb, minutes=10),
    params:
        **step("ensembles.teach_rule"),
    shell:
        STEP
