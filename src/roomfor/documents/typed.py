"""Between plain values and the model's types."""

import re
from typing import Any, TypeVar

import msgspec

from roomfor.errors import InputError
from roomfor.model.constraints import Labels, Selector
from roomfor.model.facts import Fact
from roomfor.model.resources import MAX_AMOUNT, Amounts, countable
from roomfor.spelling import near_spelling

Typed = TypeVar("Typed")
_TYPE_WORDS = {
    " | null": "",
    "`int`": "a whole number",
    "`float`": "a number",
    "`str`": "text",
    "`bool`": "true or false",
    "`array`": "a list",
    "`object`": "a mapping",
    "`null`": "nothing",
    "Invalid enum value": "Unknown value",
}


def convert(value: object, to: type[Typed], place: str) -> Typed:
    """Quoted numbers are taken as numbers. An error begins with `place`, and names the field."""
    try:
        return msgspec.convert(value, to, strict=False, dec_hook=from_written)
    except msgspec.ValidationError as error:
        raise InputError(f"{place}: {_plain_words(str(error), to)}") from error


def from_written(kind: Any, value: object) -> object:
    """msgspec's `dec_hook` for the model."""
    if type(value) is not dict and isinstance(value, kind):  # asking an abstract class is slow, and most are dicts
        return value
    return kind.parse({} if value is None else value)


def to_written(value: object) -> object:
    """msgspec's `enc_hook` for the model: the inverse of `from_written`."""
    if isinstance(value, Amounts):
        if any(amount > MAX_AMOUNT for _, amount in value.items()):  # a sum may be, and could not be read again
            return Amounts({name: countable(name, amount) for name, amount in value.items()}).numbers()
        return value.numbers()
    if isinstance(value, Selector | Fact):
        return value.written()
    if isinstance(value, Labels):
        return dict(value)
    raise NotImplementedError(type(value))


def _plain_words(message: str, root: type) -> str:
    cause, _, place = message.partition(" - at `$")
    place = place.rstrip("`").lstrip(".")
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", cause, re.DOTALL):
        cause = f"unknown key '{unknown[1]}'.{near_spelling(unknown[1], _keys_at(root, place))}"
    elif missing := re.fullmatch(r"Object missing required field `(.*)`", cause):
        cause = f"'{missing[1]}' is missing."
    else:
        for term, words in _TYPE_WORDS.items():
            cause = cause.replace(term, words)
        cause = f"{cause[0].lower() if cause[1:2].islower() else cause[0]}{cause[1:]}."
    return f"{place}: {cause}" if place else cause


def _keys_at(root: type, place: str) -> list[str]:
    info: Any = msgspec.inspect.type_info(root)
    for step in [*re.findall(r"\w+|\[[^]]*\]", place), None]:
        info = getattr(info, "types", (info,))[0]
        if step is None:
            break
        if step.startswith("["):
            info = getattr(info, "item_type", None) or getattr(info, "value_type", None)
        else:
            info = next((each.type for each in getattr(info, "fields", ()) if each.encode_name == step), None)
    return [each.encode_name for each in getattr(info, "fields", ())]
