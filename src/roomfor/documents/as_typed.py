"""YAML 1.1 reads `12.10` as 12.1, `no` as false and `010` as 8. In roomfor's own formats they mean what was typed."""

import re
from typing import Any

import msgspec
import yaml
from msgspec.inspect import CustomType, StrType, StructType, Type, UnionType

from roomfor.model.constraints import Labels, Selector
from roomfor.model.facts import Fact

_TEXT, _WHOLE_NUMBER, _NUMBER = (f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float"))
_SURVIVES = re.compile(r"|true|false|0|-?[1-9][0-9]{0,30}|-?(0|[1-9][0-9]{0,8})\.(0|[0-9]{0,3}[1-9])")
_OCTAL = re.compile(r"([+-]?)0(?=[0-9_]*+$)[0_]*([0-9][0-9_]*)")
_RESOLVER = yaml.resolver.Resolver()


def is_lossy(unquoted: str) -> bool:
    """Whether YAML would make a value of it that is written in another way."""
    if _SURVIVES.fullmatch(unquoted) or unquoted == "<<":
        return False
    return bool(_RESOLVER.resolve(yaml.ScalarNode, unquoted, (True, False)) != _TEXT)  # type: ignore[no-untyped-call]


def load_as_typed(data: bytes, model: type) -> Any:
    """The one document in the file. Raises `ValueError` for a number that is ambiguous."""
    roots = [node for node in yaml.compose_all(data, yaml.CSafeLoader) if not node.tag.endswith(":null")]
    _retag(roots[0], msgspec.inspect.type_info(model), False, set())
    return yaml.constructor.SafeConstructor().construct_document(roots[0])


def _retag(node: yaml.Node, expected: Type | None, in_labels: bool, seen: set[tuple[int, int]]) -> None:
    if isinstance(expected, UnionType):  # of something and None
        expected = expected.types[0]
    if (id(node), id(expected)) in seen:
        return
    seen.add((id(node), id(expected)))
    in_labels = in_labels or (isinstance(expected, CustomType) and expected.cls in (Labels, Selector))
    if isinstance(node, yaml.ScalarNode):
        if not node.style and is_lossy(node.value):
            takes_text = isinstance(expected, StrType) or getattr(expected, "cls", None) is Fact
            _retag_scalar(node, in_labels or (takes_text and not node.tag.endswith(":null")))
    elif isinstance(node, yaml.SequenceNode):
        merged = expected if isinstance(expected, StructType) else None  # as in `<<: [*a, *b]`
        for item in node.value:
            _retag(item, getattr(expected, "item_type", merged), in_labels, seen)
    else:
        fields = {each.encode_name: each.type for each in getattr(expected, "fields", ())}
        for key, value in node.value:
            if isinstance(key, yaml.ScalarNode):
                _retag(key, None, True, seen)
                _retag(value, expected if key.value == "<<" else fields.get(key.value), in_labels, seen)


def _retag_scalar(node: yaml.ScalarNode, is_text: bool) -> None:
    if is_text:
        node.tag = _TEXT
    elif node.tag in (_WHOLE_NUMBER, _NUMBER) and ":" in node.value:
        raise ValueError(
            f"line {node.start_mark.line + 1}: YAML reads {node.value:.40} in base 60. Write a plain number."
        )
    elif node.tag == _WHOLE_NUMBER and (octal := _OCTAL.fullmatch(node.value)):
        node.value = octal[1] + octal[2]
