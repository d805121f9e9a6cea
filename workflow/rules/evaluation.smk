# From stored predictions and models to tables and figures.


def parts(part):
    """Images have one split for all seeds."""
    return lambda w: every(f"{folder(w.dataset, 'data')}/{{run}}/{part}.parquet")(w)


# The rules that `use` this one take its group, its resources and its command.
rule gather:
    input:
        **{part: parts(part) for part in PARTS},
        by_seed=lambda w: [
            *every(rules.predict.output)(w),
            *method_predictions(w, "methods"),
        ],
        quality=every(rules.quality.output.quality),
    output:
        splits="splits/{dataset}.parquet",
        predictions="predictions/{dataset}.parquet",
        flipped="predictions/{dataset}-flips.parquet",
        counterfactuals="counterfactuals/{dataset}.csv",
    log:
        "logs/{dataset}/gather.log",
    group:
        "report"
    resources:
        **needs(mem_mb=1000, minutes=5),
    params:
        **step("tables.gather_seeds"),
    shell:
        STEP


use rule gather as dynamics with:
    input:
        **{phase: every(rules.generator.output, phase=phase) for phase in PHASES},
        **{method: every(TEACHER, method=method) for method in ("gft", "gft_tuned")},
    output:
        **{
            name: f"training/{{dataset}}/{name}.parquet"
            for name in ("losses", "episodes", "choices", "mixes")
        },
    log:
        "logs/{dataset}/dynamics.log",
    params:
        **step("tables.gather_dynamics"),


use rule gather as tables with:
    input:
        predictions=rules.gather.output.predictions,
        flipped=rules.gather.output.flipped,
        quality=rules.gather.output.counterfactuals,
        data=summary,
        tuned=every(TEACHER, method="gft_tuned"),
        curves=lambda w: method_predictions(w, "curve"),
        pairs=lambda w: [] if on_images(w) else every(rules.pairs.output)(w),
        train=parts("train"),
    output:
        about="tables/{dataset}-about.json",
        csv="tables/{dataset}.csv",
        markdown="tables/{dataset}.md",
        latex="tables/{dataset}.tex",
        seeds_csv="tables/{dataset}-seeds.csv",
        rates_csv="tables/{dataset}-rates.csv",
        rates_markdown="tables/{dataset}-rates.md",
        claims_csv="tables/{dataset}-claims.csv",
        claims_markdown="tables/{dataset}-claims.md",
        generator_markdown="tables/{dataset}-generator.md",
        flips_csv="tables/{dataset}-flips.csv",
        flips_markdown="tables/{dataset}-flips.md",
    log:
        "logs/{dataset}/tables.log",
    params:
        **step("tables.write_results"),


use rule gather as figures with:
    input:
        **{name: rules.dynamics.output[name] for name in ("episodes", "choices", "losses")},
        summary=rules.tables.output.csv,
        about=rules.tables.output.about,
    output:
        tradeoff_figure=figure_files("tradeoff"),
        reward_figure=figure_files("reward"),
        choices_figure=figure_files("choices"),
        losses_figure=figure_files("losses"),
    log:
        "logs/{dataset}/figures.log",
    params:
        **step("reports.draw_figures"),


use rule gather as analysis with:
    input:
        shares=every(rules.debias.output.shares, level=P.images.bias_levels),
        progress=every(rules.debias.output.progress, level=P.images.bias_levels),
        episodes=rules.dynamics.output.episodes,
        choices=rules.dynamics.output.choices,
        about=rules.tables.output.about,
    output:
        bias_figure=figure_files("bias"),
        debias_figure=figure_files("debias"),
        real_figure=figure_files("real"),
        debias_csv="tables/{dataset}-debias.csv",
        claims_csv="tables/{dataset}-dynamics.csv",
        claims_markdown="tables/{dataset}-dynamics.md",
    log:
        "logs/{dataset}/analysis.log",
    wildcard_constraints:
        dataset=IMAGES,
    params:
        **step("reports.analyse_teacher"),


use rule gather as frontier_tables with:
    input:
        mixes=every(rules.frontier_mixes.output),
        methods=lambda w: method_predictions(w, "curve") + method_predictions(w, "frontier"),
        data=summary,
        train=parts("train"),
    output:
        csv="frontier/{dataset}.csv",
        points_markdown="tables/{dataset}-frontier-points.md",
        verdicts_csv="tables/{dataset}-frontier.csv",
        verdicts_markdown="tables/{dataset}-frontier.md",
        peers_csv="tables/{dataset}-frontier-peers.csv",
        peers_markdown="tables/{dataset}-frontier-peers.md",
        figure=figure_files("frontier"),
    log:
        "logs/{dataset}/frontier.log",
    wildcard_constraints:
        dataset=TABLES,
    params:
        **step("tables.write_frontier", PLAIN["frontier"]),


use rule gather as metrics with:
    input:
        summaries=expand(rules.tables.output.csv, dataset=P.built),
        episodes=expand(rules.dynamics.output.episodes, dataset=P.built),
    output:
        metrics="metrics.json",
        rewards="training/rewards.csv",
    log:
        "logs/metrics.log",
    params:
        **step("tables.write_metrics", {"datasets": P.built}),
