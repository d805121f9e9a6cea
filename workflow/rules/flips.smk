# Teaching with counterfactual pairs: its row in a table's flip test, and its curve beside its peers.


rule pairs:
    input:
        known=rules.split.output.known,
        test=rules.split.output.test,
        examined="data/{dataset}/{seed}/counterfactuals/test.parquet",
    output:
        predictions="data/{dataset}/{seed}/pairs.parquet",
    log:
        "logs/{dataset}/{seed}/pairs.log",
    wildcard_constraints:
        dataset=TABLES,
    group:
        "score"
    resources:
        **needs(mem_mb=2000, minutes=15),
    params:
        **step("flips.teach_pairs", PLAIN["flips"]),
    shell:
        STEP


use rule pairs as flip_curves with:
    output:
        points="data/{dataset}/{seed}/flip-curves.parquet",
    log:
        "logs/{dataset}/{seed}/flip-curves.log",
    params:
        **step("flips.trace_table", PLAIN["flips"]),


rule simulated_flip_curves:
    output:
        points="data/flip-curves/{simulation}-{seed}.parquet",
    log:
        "logs/flip-curves/{simulation}-{seed}.log",
    wildcard_constraints:
        simulation=any_of(P.flips.simulations),
    resources:
        **needs(mem_mb=2000, minutes=15),
    params:
        **step(
            "flips.trace_simulation",
            lambda w: PLAIN["flips"]
            | {"simulation": w.simulation, "seed": int(w.seed), "l2": P.logistic.l2},
        ),
    shell:
        STEP


use rule simulated_flip_curves as flip_comparison with:
    input:
        points=[
            *expand(
                rules.flip_curves.output,
                dataset=[name for name in P.tables if name in P.built],
                seed=P.seeds,
            ),
            *expand(
                rules.simulated_flip_curves.output, simulation=P.flips.simulations, seed=P.seeds
            ),
        ],
    output:
        points_csv="tables/flips-curves.csv",
        csv="tables/flips.csv",
        markdown="tables/flips.md",
        figure=figure_files("curves", "flips"),
    log:
        "logs/flips.log",
    params:
        **step("flips.compare_flips", PLAIN["flips"] | {"test_share": P.split.test}),
