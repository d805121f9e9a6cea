# The two teachers and the fixed mixes. None is given test rows.


rule gft:
    input:
        train=rules.split.output.train,
        validation=rules.split.output.validation,
        counterfactuals=rules.counterfactuals.output.counterfactuals,
    output:
        model="models/{dataset}/{seed}/gft.safetensors",
    log:
        "logs/gft/{dataset}/{seed}.log",
    benchmark:
        "benchmarks/gft/{dataset}/{seed}.tsv"
    wildcard_constraints:
        dataset=TABLES,
    resources:
        **needs(mem_mb=2000, minutes=60),
    params:
        **step("teaching.gft", "gft", criterion=criterion, sees_group=sees_group, seed=seed),
    shell:
        STEP


rule gft_tuned:
    input:
        known=rules.split.output.known,
        counterfactuals=rules.counterfactuals.output.counterfactuals,
    output:
        model="models/{dataset}/{seed}/gft_tuned.safetensors",
    log:
        "logs/gft_tuned/{dataset}/{seed}.log",
    benchmark:
        "benchmarks/gft_tuned/{dataset}/{seed}.tsv"
    wildcard_constraints:
        dataset=TABLES,
    group:
        "mixes"
    resources:
        **needs(mem_mb=1000, minutes=5),
    params:
        **step("teaching.gft_tuned", "gft_tuned", method="gft_tuned", **TUNING),
    shell:
        STEP


rule fixed_mixes:
    input:
        known=rules.split.output.known,
        counterfactuals=rules.counterfactuals.output.counterfactuals,
    output:
        model="models/{dataset}/{seed}/fixed_mixes.safetensors",
    log:
        "logs/fixed_mixes/{dataset}/{seed}.log",
    benchmark:
        "benchmarks/fixed_mixes/{dataset}/{seed}.tsv"
    wildcard_constraints:
        dataset=TABLES,
    group:
        "mixes"
    resources:
        **needs(mem_mb=1000, minutes=5),
    params:
        **step("teaching.fixed_mixes", l2=P.logistic.l2, sees_group=sees_group),
    shell:
        STEP
