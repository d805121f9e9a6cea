import pytest

from fairteach.errors import InputError
from fairteach.pipeline.config.loading import load

TASK = "{source: {images_of: %s}, images: {label: Young, group: Male%s}}"


def loaded(tmp_path, text):
    (tmp_path / "params.yaml").write_text(text)
    return load(tmp_path / "params.yaml")


def test_a_task_is_skipped_with_the_owner_of_its_images(tmp_path):
    assert loaded(tmp_path, "skip: [celeba, simulated, drawn]").built == ["adult", "compas"]
    assert "celeba_smiling" in loaded(tmp_path, "skip: []").built
    assert list(loaded(tmp_path, "datasets: {celeba: {}}").datasets) == ["celeba"]


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (TASK % ("nothing", ""), "takes the images of nothing"),
        (TASK % ("adult", ""), "takes the images of adult"),
        (TASK % ("age", ""), "takes the images of age"),
        (TASK % ("celeba", ", crop: 100"), "move `crop` to celeba"),
        (TASK % ("celeba, folder: here", ""), "move `folder` to celeba"),
    ],
)
def test_images_come_from_an_entry_that_has_its_own(tmp_path, entry, message):
    with pytest.raises(InputError, match=message):
        loaded(tmp_path, f"datasets: {{adult: {{}}, celeba: {{}}, age: {entry}}}")
