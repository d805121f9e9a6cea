# The wildcards, and where the files lie. Tables and images differ here, and share the rules.
# All that holds or can draw an image is under private/, which DVC does not push.
# Nor does it push the files that `versioning.BY_IMAGE` lists: a line for each image belongs there.

TABLES = any_of(P.tables)
IMAGES = any_of(name for name in P.datasets if name not in P.tables)
PHASES = STAGES[:3]
EGT = jobs.plan_experiments(P)
IMAGE_METHODS = taught_methods(images=True)


def folder(name, kind):
    return f"private/{name}-images" if P.datasets[name].images else f"{kind}/{name}"


FOLDERS = {folder(name, kind): name for name in P.datasets for kind in ("data", "models")}


wildcard_constraints:
    dataset=any_of(P.datasets),
    folder=any_of(FOLDERS),
    egt=any_of(EGT),
    seed=r"\d+",
    # A table has a generator for each seed, and images have one for each attribute to edit.
    run=r"\d+|by_\w+",
    attribute=r"\w+",
    # A subfolder, or nothing for the plain run.
    ablation=any_of(["", *(f"{name}/" for name in ABLATIONS)]),
    phase=any_of(PHASES),
    part=any_of([*PARTS, "known", "examiner"]),
    level=r"0\.\d+",


def run_of(w):
    return w.get("run") or ("by_group" if on_images(w) else w.seed)


def ablated(w, stage):
    """The ablation's subfolder, if it changes that stage."""
    return w.ablation if changes(setting(w, "ablation"), stage) else ""


def rows(w, part, moved=False):
    """A part of a table; or its labels, images and, if `moved`, counterfactuals."""
    base = folder(name_of(w), "data")
    files = [f"{base}/{run_of(w)}/{part}.parquet"]
    if on_images(w):
        files.append(f"{folder(P.owner_of(name_of(w)), 'data')}/pixels/{part}.npy")
    return [*files, counterfactuals(w, part)] if moved else files


def generator(w, phase="finetune"):
    if setting(w, "ablation") == "no_finetuning":
        phase = "generator"
    return f"{folder(name_of(w), 'models')}/{run_of(w)}/{ablated(w, phase)}{phase}.safetensors"


def counterfactuals(w, part):
    base = f"{folder(name_of(w), 'data')}/{run_of(w)}/{ablated(w, 'counterfactuals')}"
    return f"{base}counterfactuals/{part}.{'npy' if on_images(w) else 'parquet'}"


def examiner(w):
    """Counterfactuals of the test rows for the flip test. Images have only the one generator."""
    return counterfactuals(w, "test" if on_images(w) else "examiner")


def summary(w):
    return f"data/{P.owner_of(w.dataset)}/summary.json"


def classifier(w, role):
    return f"models/{name_of(w)}/{run_of(w)}/{role}.safetensors"


def every(pattern, **values):
    """An input function: the pattern for each of a data set's seeds, generators and `values`."""

    def files(w):
        seeds = P.seeds_of(w.dataset)
        runs = ["by_group"] if on_images(w) else seeds
        usual = {"ablation": "", "seed": seeds, "run": runs, "folder": folder(w.dataset, "models")}
        names = expand(pattern, dataset=w.dataset, **(usual | values))
        return list(dict.fromkeys(names))

    return files


def figure_files(name, subject="{dataset}"):
    return [f"figures/{subject}-{name}.{kind}" for kind in ("pdf", "png")]
