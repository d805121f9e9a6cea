import zipfile

import pytest

from fairteach.data.folder import Folder
from fairteach.errors import InputError


def test_a_zipped_file_that_expands_too_far_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("fairteach.data.folder.MAX_MEMBER", 2**20)
    with zipfile.ZipFile(tmp_path / "all.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("1.bmp", bytes(2**21))
    with pytest.raises(InputError, match=r"1.bmp in .* expands to more than the limit of 1 MB"):
        Folder(tmp_path).read("1.bmp")
