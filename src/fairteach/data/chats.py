"""Texts that are chats: lists of messages such as `{"role": "user", "content": "Hello"}`.

In a table, a chat is one cell of JSON. What is embedded is what its messages say.
"""

import ast
import json
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

ROLE_KEYS = ("role", "from", "speaker", "author", "sender")
CONTENT_KEYS = ("content", "value", "text", "parts", "message")
MODEL_ROLES = {"assistant", "gpt", "chatgpt", "model", "bot", "chatbot", "ai"}


class Message(NamedTuple):
    """One turn of a chat. Its role is in lower case, and is empty if none is given."""

    role: str
    text: str


def are_message_keys(keys: Iterable[str]) -> bool:
    """Tell whether an object with these keys is a message: it has a role and a content."""
    names = set(keys)
    return not names.isdisjoint(ROLE_KEYS) and not names.isdisjoint(CONTENT_KEYS)


def is_chat(value: Any) -> bool:
    """Tell whether a value is a list of messages."""
    if not isinstance(value, list | np.ndarray) or getattr(value, "ndim", 1) != 1:
        return False
    return any(isinstance(part, dict) and are_message_keys(part) for part in value)


def as_cell(value: Any) -> Any:
    """Write a list, from a column of chats, as JSON. Any other value stays as it is."""
    if not isinstance(value, list | np.ndarray):
        return value
    text = json.dumps(value, ensure_ascii=False, default=_as_json)
    return text.encode(errors="replace").decode()  # Python allows half of a surrogate pair


def spoken_texts(cells: Sequence[str], notes: list[str], *, replies: bool = False) -> list[str]:
    """Replace each chat among some texts with what its messages say, one to a line.

    Parameters
    ----------
    cells : sequence of str
        Plain texts, which stay as they are, and chats as JSON or as Python prints them.
    notes : list of str
        Gets a note if there are chats.
    replies : bool
        Whether to keep only the assistant's messages, if there are any in the column. They are
        what a model generated, and the others are what it was given.
    """
    chats = {row: chat for row, cell in enumerate(cells) if (chat := _messages(cell)) is not None}
    roles = {message.role for chat in chats.values() for message in chat}
    kept_roles = roles
    which = "all their messages"
    if replies and roles & MODEL_ROLES:
        kept_roles = {*MODEL_ROLES, ""}
        which = "the assistant's messages"

    texts = list(cells)
    for row, chat in chats.items():
        kept = [message.text for message in chat if message.role in kept_roles]
        texts[row] = "\n".join(filter(None, kept))
    if chats:
        notes.append(f"Chats are read as the content of {which}: {len(chats):,} of {len(cells):,}.")
    return texts


def _as_json(value: Any) -> Any:
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)


def _messages(cell: str) -> list[Message] | None:
    """Parse a cell that holds a chat, one message, or a list of texts."""
    value = _parsed(cell)
    if isinstance(value, dict):
        value = value.get("messages", [value])
    if not isinstance(value, list):
        return None
    if not (is_chat(value) or all(map(_is_text_part, value))):
        return None
    return [Message(_role(part), _text(part)) for part in value]


def _parsed(cell: str) -> Any:
    if cell.startswith(("[", "{")) and cell.endswith(("]", "}")):
        for parse in (json.loads, ast.literal_eval):
            try:
                return parse(cell)
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
    return None


def _is_text_part(part: Any) -> bool:
    return isinstance(part, str) or (isinstance(part, dict) and part.get("type") == "text")


def _first_value(message: Any, keys: Sequence[str]) -> Any:
    if not isinstance(message, dict):
        return None
    return next((message[key] for key in keys if message.get(key) is not None), None)


def _role(message: Any) -> str:
    role = _first_value(message, ROLE_KEYS)
    if isinstance(role, dict):
        role = _first_value(role, ROLE_KEYS)
    return str(role or "").lower()


def _text(content: Any) -> str:
    """Gather the text of a message or of its parts. Pictures and calls of tools have none."""
    if isinstance(content, dict):
        return _text(_first_value(content, CONTENT_KEYS))
    if isinstance(content, list):
        return "\n".join(filter(None, map(_text, content)))
    if content is None:
        return ""
    return str(content).encode(errors="replace").decode().strip()
