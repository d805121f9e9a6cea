"""A large file's body is split by Arrow. It must read as a small one does, or be refused alike."""

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fairteach.data import delimited
from fairteach.data.files import Conventions, read_bytes
from fairteach.data.settings import Dialect
from fairteach.errors import InputError

CELLS = st.sampled_from(["1", "2.50", " a ", "", " ", "é", "NA", '"q"', '"x,y"', '"', "\ufeffb"])
ROWS = st.lists(CELLS, min_size=3, max_size=3) | st.lists(CELLS, max_size=4)
HEADS = [
    "a,b,c\n",
    "Title\n\na,b,c\n",
    '"a","b\nb",c\n',
    "a,b,\n",
    'a"x,"b\nb"",c\n"\n',
    "a\n",
    '"A\ntitle"\na,b,c\n',
]


def outcome(content, dialect, conventions, large):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "LARGE_TEXT", 0 if large else 10**9)
        try:
            return read_bytes(content, "a.csv", dialect, conventions=conventions).cells
        except InputError as error:
            return pd.DataFrame({"refusal": [str(error)]})


@settings(max_examples=300, deadline=None, derandomize=True)
@given(
    head=st.sampled_from(HEADS),
    rows=st.lists(ROWS, max_size=2),
    n_plain=st.integers(0, 3),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    header=st.booleans(),
    to_score=st.booleans(),
)
def test_both_parsers_agree(head, rows, n_plain, end, header, to_score):
    lines = [*map(",".join, rows), *["7,8,9"] * n_plain]
    content = (head + "\n".join(lines) + "\n").replace("\n", end).encode()
    given = (content, Dialect(separator=",", header=header), Conventions() if to_score else None)
    pd.testing.assert_frame_equal(outcome(*given, large=True), outcome(*given, large=False))
