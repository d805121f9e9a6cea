"""The methods of the tables, in the tables' order."""

from typing import Literal

Method = Literal[
    "real",
    "counterfactual",
    "random",
    "balanced",
    "fixed_ratio",
    "reversed",
    "reweighing",
    "reweighing_tuned",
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
    "fixed_ratio": "Base5: 90 % counterfactual",
    "reversed": "Base6: reversed",
    "reweighing": "Reweighing",
    "reweighing_tuned": "Reweighing, tuned",
    "reductions": "Reductions",
    "thresholds": "Thresholds",
    "relaxed_thresholds": "Relaxed thresholds",
    "gft": "GFT",
    "gft_tuned": "GFT, tuned mix",
}

TABLE_MIXES = ("real", "counterfactual", "random", "balanced")
"""The fixed mixes of Tables 2 and 3."""

PEERS = ("reweighing", "reductions", "thresholds", "relaxed_thresholds")
"""On tables, these come from `methods:` in params.yaml."""

NETWORKS = tuple(name for name in TITLES if name not in PEERS[1:])
"""The methods that teach a network of their own on images."""
