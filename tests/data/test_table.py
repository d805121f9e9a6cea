from collections import Counter

import pytest
from helpers import simulated_table

from fairteach.data.columns import FeatureEncoder
from fairteach.data.settings import SplitSettings
from fairteach.data.table import assign_parts, require_every_cell
from fairteach.errors import InputError


def test_validation_rows_come_out_of_the_training_share():
    split = SplitSettings(test=0.25, validation=0.2)
    parts = assign_parts(1000, split, seed=0)
    assert Counter(parts) == {"train": 600, "validation": 150, "test": 250}
    assert (parts == assign_parts(1000, split, seed=0)).all()
    assert (parts != assign_parts(1000, split, seed=1)).any()


def test_an_empty_cell_is_named():
    rows = simulated_table(200)
    with pytest.raises(InputError, match="No train row of group `b` has label 1"):
        require_every_cell(rows.take((rows.group == 0) | (rows.label == 0)), "train")


def test_a_category_that_training_never_saw_sets_no_flag():
    rows = simulated_table(200)
    x = FeatureEncoder.fit(rows).matrix(rows.features.assign(job="pilot"), rows.group)
    assert not x[:, 3:6].any()
    assert (x[:, 6:].sum(1) == 2).all()  # region and group
