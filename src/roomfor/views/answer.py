"""The base of every object that `--json`, the HTTP API and the Python API return."""

from html import escape
from typing import Any

import msgspec

from roomfor.documents.json_text import for_terminal
from roomfor.errors import InputError

JSON_VERSION = 1

Numbers = dict[str, int | float]  # resource -> cores, devices or bytes


class Answer(msgspec.Struct, frozen=True, omit_defaults=True):
    """Field names are a promise to users' scripts. A field with a default is left out while it has it."""

    def __repr__(self) -> str:
        """A whole answer reads as its command's text, since that is what a prompt or a notebook shows."""
        from roomfor.views.texts import text_of

        return text_of(self) or super().__repr__()

    def _repr_html_(self) -> str:
        return f'<pre style="white-space: pre-wrap">{escape(repr(self))}</pre>'


def to_plain(answer: Answer) -> dict[str, Any]:
    return {"version": JSON_VERSION, **msgspec.to_builtins(answer)}


def _with_version(answer: Answer) -> bytes:
    """The JSON of `to_plain`, in a fraction of the time and memory."""
    fields = msgspec.json.decode(msgspec.json.encode(answer), type=dict[str, msgspec.Raw])
    return msgspec.json.encode({"version": JSON_VERSION, **fields})


def to_json(answer: Answer, *, one_line: bool = False) -> str:
    try:
        return for_terminal(msgspec.json.format(_with_version(answer), indent=-1 if one_line else 2)).decode()
    except UnicodeEncodeError as error:  # from an argument or a file name
        raise InputError(f"{error.object!a:.80} is not valid text, so it cannot go into JSON.") from error
