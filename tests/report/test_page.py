"""The two modules that the notebooks import."""

import importlib
import sys

import pytest

from fairteach import errors
from fairteach.errors import MissingExtraError


@pytest.mark.parametrize("module", ["fairteach.report.page", "fairteach.report.lecture_page"])
def test_without_the_pipeline_the_import_names_the_extra(module, monkeypatch):
    monkeypatch.setitem(errors.MODULES, "pipeline", ("a_module_that_is_not_installed",))
    monkeypatch.delitem(sys.modules, module, raising=False)
    with pytest.raises(MissingExtraError, match=f"{module} needs the extra `pipeline`"):
        importlib.import_module(module)
