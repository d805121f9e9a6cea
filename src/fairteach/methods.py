"""The methods of the tables, in the tables' order."""

from typing import Literal

Method = Literal[
    "real",
    "counterfactual",
    "random",
    "balanced",
    "reweighing",
    "reductions",
    "thresholds",
    "gft",
    "gft_tuned",
]

TITLES: dict[str, str] = {
    "real": "Base1: all real",
    "counterfactual": "Base2: all counterfactual",
    "random": "Base3: random",
    "balanced": "Base4: balanced",
    "reweighing": "Reweighing",
    "reductions": "Reductions",
    "thresholds": "Thresholds",
    "gft": "GFT",
    "gft_tuned": "GFT, tuned mix",
}
