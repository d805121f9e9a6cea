import json

import pandas as pd
import pytest

from fairteach.data.chats import spoken_texts
from fairteach.data.reading import open_table
from fairteach.data.settings import Dialect

CHAT = [{"role": "user", "content": "Who's there?"}, {"role": "assistant", "content": "Zoë"}]


@pytest.mark.parametrize(
    "chat",
    [
        CHAT,
        {"messages": CHAT},
        [{"from": "human", "value": "Who's there?"}, {"from": "gpt", "value": "Zoë"}],
        [
            {"role": "user", "parts": ["Who's there?"]},
            {"role": "model", "parts": [{"text": "Zoë"}]},
        ],
        [
            {"role": "user", "content": [{"type": "image"}, {"text": "Who's there?"}]},
            {"role": "assistant", "content": None, "tool_calls": [{"name": "look"}]},
            {"role": "assistant", "content": "Zoë"},
        ],
    ],
)
@pytest.mark.parametrize("spell", [json.dumps, repr])
def test_a_chat_is_what_its_messages_say(chat, spell):
    assert spoken_texts([spell(chat), "Hi"], []) == ["Who's there?\nZoë", "Hi"]
    assert spoken_texts([spell(chat), "Hi"], [], replies=True) == ["Zoë", "Hi"]


def test_other_texts_stay_as_they_are():
    texts = ["[sic]", "[1, 2]", '{"name": "Zoë"}', '[{"text": "a"}]', "[" * 9999 + "]", ""]
    notes = []
    assert spoken_texts(texts, notes) == texts
    assert notes == []


def test_chats_with_no_assistant_are_read_whole():
    assert spoken_texts([json.dumps(CHAT[:1])], [], replies=True) == ["Who's there?"]


@pytest.mark.parametrize("form", ["frame", "jsonl", "parquet", "csv", "frame of parquet"])
def test_a_column_of_chats_is_one_column_in_every_form(form, tmp_path):
    frame = pd.DataFrame({"chat": [CHAT, CHAT[1:], None], "y": [1, 0, 1]})
    frame.to_json(tmp_path / "a.jsonl", orient="records", lines=True)
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_csv(tmp_path / "a.csv", index=False)
    frames = {"frame": frame, "frame of parquet": pd.read_parquet(tmp_path / "a.parquet")}
    table = open_table(frames.get(form, tmp_path / f"a.{form}"), Dialect())
    assert spoken_texts(list(table.written("chat")), []) == ["Who's there?\nZoë", "Zoë", ""]
