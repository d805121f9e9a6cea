# The two teachers and the baselines. Only `peers` is given test rows, to predict on.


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
        **step("gft", "gft", criterion=criterion, sees_group=True, seed=seed),
    shell:
        STEP


rule gft_tuned:
    input:
        train=rules.split.output.train,
        validation=rules.split.output.validation,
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
        **step("gft_tuned", "gft_tuned", **tuning(sees_group=True)),
    shell:
        STEP


rule fixed_mixes:
    input:
        train=rules.split.output.train,
        validation=rules.split.output.validation,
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
        **step("fixed_mixes", l2=P.logistic.l2),
    shell:
        STEP


rule peers:
    input:
        train=rules.split.output.train,
        validation=rules.split.output.validation,
        test=rules.split.output.test,
    output:
        predictions="data/{dataset}/{seed}/peer_predictions.parquet",
    log:
        "logs/peers/{dataset}/{seed}.log",
    benchmark:
        "benchmarks/peers/{dataset}/{seed}.tsv"
    wildcard_constraints:
        dataset=TABLES,
    group:
        "score"
    resources:
        **needs(mem_mb=1000, minutes=10),
    params:
        **step("peers", criterion=criterion, l2=P.logistic.l2, seed=seed),
    shell:
        STEP
