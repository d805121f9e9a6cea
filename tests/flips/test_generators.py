"""What both generators for tables promise, and their files."""

import numpy as np
import pandas as pd
import pytest
from helpers import simulated_table

from fairteach.data.storage import read_model, write_model
from fairteach.errors import InputError
from fairteach.flips.sequential import SequentialGenerator


@pytest.fixture(params=["sequential", "neural"])
def generator(request):
    rows = simulated_table(900, n_groups=3)
    if request.param == "sequential":
        return SequentialGenerator.fit(rows)
    pytest.importorskip("torch")
    from fairteach.gft.generator.tables import NeuralGenerator

    return NeuralGenerator.untrained(rows, request.getfixturevalue("params").generator, 0)


def test_no_row_depends_on_another_and_a_saved_generator_is_the_same(generator, tmp_path, rng):
    rows = simulated_table(300, seed=1, n_groups=3)
    generator.save(tmp_path / "kept")
    loaded = type(generator).load(tmp_path / "kept")
    whole = generator.versions(rows, 5)
    for chosen in [rng.permutation(300), np.arange(7), rng.permutation(300)[:100]]:
        for part, version in zip(loaded.versions(rows.take(chosen), 5), whole, strict=True):
            pd.testing.assert_frame_equal(part, version.iloc[chosen])
    assert not generator.versions(rows, 6)[0].equals(whole[0])


def test_copies_of_a_row_have_their_own_noise(generator):
    copies = simulated_table(300, seed=1, n_groups=3).take(np.zeros(200, int))
    moved = generator.versions(copies, 0)[(copies.group[0] + 2) % 3]
    assert len(moved.drop_duplicates()) > 1


def test_a_saved_generator_does_not_grow_with_its_rows_and_has_a_format(tmp_path):
    sizes = []
    for n_rows in (2000, 20_000):
        SequentialGenerator.fit(simulated_table(n_rows)).save(path := tmp_path / "kept")
        sizes.append(path.stat().st_size)
    assert sizes[1] < min(2 * sizes[0], 30_000)
    assert read_model(path)[1]["generator"]["format"] == 2
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(InputError, match="kept"):
        SequentialGenerator.load(path)


def test_a_generator_that_was_edited_or_lost_its_checksums_is_refused(generator, tmp_path):
    path = tmp_path / "kept"
    generator.save(path)
    content = path.read_bytes()
    one_bit_flipped = content[:-20] + bytes([content[-20] ^ 1]) + content[-19:]
    group_renamed = content.replace(b'[\\"a\\"', b'[\\"z\\"', 1)
    for changed in [one_bit_flipped, group_renamed, content.replace(b"checksums", b"checksumz")]:
        assert changed != content
        path.write_bytes(changed)
        with pytest.raises(InputError, match="damaged or altered"):
            type(generator).load(path)


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        ({"format": 3}, "has format 3. Upgrade"),
        ({"format": 1, "kind": "neural", "about": {}}, "holds a neural generator"),
        ({"format": 1, "kind": "sequential", "about": {}}, "no saved generator, or is damaged"),
        ({"format": 1}, "no saved generator, or is damaged"),
        (None, "no saved generator, or is damaged"),
    ],
)
def test_a_file_that_holds_something_else_is_refused(tmp_path, stored, message):
    write_model(tmp_path / "kept", {}, generator=stored)
    with pytest.raises(InputError, match=message):
        SequentialGenerator.load(tmp_path / "kept")
