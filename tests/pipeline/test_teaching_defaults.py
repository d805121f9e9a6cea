from dataclasses import fields

import pytest

from fairteach.gft.teaching import DEFAULTS


@pytest.mark.parametrize("section", [field.name for field in fields(DEFAULTS)])
def test_the_toolkit_teaches_with_the_settings_of_the_default_preset(params, section):
    assert getattr(DEFAULTS, section) == getattr(params, section)
