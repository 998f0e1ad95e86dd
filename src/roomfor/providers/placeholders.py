"""Text that a template engine was meant to replace."""

import re
from collections.abc import Mapping

from roomfor.errors import InputError

PLACEHOLDER = re.compile(r"\\?\{\{.*?\}\}|\{%.*?%\}|\$\{.*?\}|^\$[A-Za-z_]\w*$|<[A-Za-z][^<>]*>")


def refuse_placeholders(value: object, place: str, file_name: str) -> None:
    """For a value that we need. `place` is its path in the file."""
    if isinstance(value, Mapping):
        for key, inner in value.items():
            refuse_placeholders(inner, f"{place}.{key}" if place else str(key), file_name)
    elif isinstance(value, list):
        for index, inner in enumerate(value):
            refuse_placeholders(inner, f"{place}[{index}]", file_name)
    elif isinstance(value, str) and (found := PLACEHOLDER.search(value[:500])):
        raise InputError(f"{file_name}: {place} holds the template placeholder {found[0]}. Render the template first.")
