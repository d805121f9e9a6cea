"""The comparison at equal flips, on points whose hull is known."""

import numpy as np
import pandas as pd
import pytest

from fairteach.pipeline.paper.flips import PAIRS, PLAIN, at_equal_flips, mean_curves

POINTS = [
    (PLAIN, "", 0.3, 0.1),
    (PAIRS, "0.05", 0.05, 0.2),
    ("Peer", "constant", 0.0, 0.4),
    ("Peer", "above the hull", 0.04, 0.39),
    ("Peer", "good", 0.1, 0.2),
    ("Peer", "dominated", 0.2, 0.25),
]


def measured():
    points = pd.DataFrame(POINTS, columns=["method", "setting", "flips", "error"])
    points = points.assign(table="T", cut_off=0.0, flagged=0.5, simulated=True)
    by_seed = [points.assign(seed=seed, error=points["error"] + seed / 100) for seed in (-1, 0, 1)]
    return pd.concat(by_seed)


def test_a_peers_curve_is_its_lower_hull():
    curves = mean_curves(measured())
    assert list(curves.query("method == 'Peer'")["setting"]) == ["constant", "good"]


def test_a_peer_is_read_between_its_corners_and_paired_by_seed():
    (line,) = at_equal_flips(measured(), 0.05, test_share=0.25).to_dict("records")
    assert line["peer_error"] == pytest.approx(0.3)
    np.testing.assert_allclose([line["low"], line["difference"], line["high"]], -0.1)
