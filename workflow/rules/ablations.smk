# What each part buys. config/schema.py lists the changes, and the other rules make them.


def ablation_predictions(w):
    names = [f"{name}/" for name in ABLATIONS if name != setting(w, "criterion")]
    return every(rules.predict.output, ablation=names)(w)


NEW_GENERATORS = [f"{name}/" for name in ABLATIONS if changes(name, "counterfactuals")]


rule ablation_tables:
    input:
        predictions=ablation_predictions,
        quality=every(rules.quality.output.quality, ablation=NEW_GENERATORS),
        plain=rules.gather.output.predictions,
        plain_quality=rules.gather.output.counterfactuals,
        about=rules.tables.output.about,
    output:
        csv="tables/{dataset}-ablations.csv",
        markdown="tables/{dataset}-ablations.md",
    log:
        "logs/{dataset}/ablations.log",
    wildcard_constraints:
        dataset=TABLES,
    resources:
        **needs(mem_mb=1000, minutes=5),
    params:
        **step("tables.write_ablations"),
    shell:
        STEP


rule egt_tables:
    input:
        treatments=every(rules.treatment.output, ablation=["", "egt/"]),
        plain=rules.gather.output.predictions,
        egt=every(rules.predict.output, ablation="egt/"),
        about=rules.tables.output.about,
    output:
        treatment_csv="tables/{dataset}-treatment.csv",
        treatment_markdown="tables/{dataset}-treatment.md",
        csv="tables/{dataset}-egt.csv",
        markdown="tables/{dataset}-egt.md",
    log:
        "logs/{dataset}/egt.log",
    resources:
        **needs(mem_mb=1000, minutes=5),
    params:
        **step("tables.write_treatment", {"mode": P.ablations.egt}),
    shell:
        STEP
