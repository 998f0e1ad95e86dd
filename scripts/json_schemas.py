"""Writes schemas/*.json, for editors. roomfor's own readers are the judge, and check more than these can."""

import json
from functools import partial
from pathlib import Path
from unittest.mock import patch

import msgspec

from roomfor.config import ray_keys, ray_yaml
from roomfor.documents import to_written
from roomfor.model.constraints import Labels, Selector
from roomfor.model.facts import Fact
from roomfor.model.resources import Amounts
from roomfor.model.snapshot import Snapshot
from roomfor.providers.registry import RAY_YAML_TYPES
from roomfor.providers.schema import Settings
from roomfor.sources.snapshot_file import FORMAT_VERSION

FOLDER = Path(__file__).parent.parent / "schemas"
DIALECT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
SCALAR = {"type": ["string", "number", "boolean"]}
AMOUNT = {
    "anyOf": [
        {"type": "number", "minimum": 0},
        {"type": "string", "pattern": r"^\+?[0-9.]+([eE][+-]?[0-9]+)?\s*[A-Za-z]*$"},
    ]
}
FILLED_IN = {"Node": {"name", "resources", "available"}, "NodeType": {"name"}, "Demand": {"name"}, "Gang": {"name"}}


def written_form(kind):
    if issubclass(kind, Amounts):
        return {"type": "object", "additionalProperties": AMOUNT}
    if kind is Fact:
        return {"type": ["string", "object"], "properties": {"code": {"type": "string"}}, "required": ["code"]}
    values = {Labels: SCALAR, Selector: {"anyOf": [SCALAR, {"type": "array", "items": SCALAR}]}}[kind]
    return {"type": "object", "additionalProperties": values}


def definitions(*kinds):
    # msgspec encodes each default, and offers no hook for the types that it does not know.
    with patch("msgspec._json_schema.to_builtins", partial(msgspec.to_builtins, enc_hook=to_written)):
        _, found = msgspec.json.schema_components(kinds, schema_hook=written_form)
    for definition in found.values():
        for field in definition.get("properties", {}).values():
            if not isinstance(field.get("default"), str | int | float):
                field.pop("default", None)
    return found


def snapshot():
    parts = definitions(Snapshot)
    for name, optional in FILLED_IN.items():
        parts[name]["required"] = [field for field in parts[name]["required"] if field not in optional]
    root = parts.pop("Snapshot")
    root["properties"] = {"version": {"const": FORMAT_VERSION}, **root["properties"]}
    return DIALECT | root | {"title": f"roomfor snapshot, version {FORMAT_VERSION}", "$defs": parts}


def config():
    parts = definitions(ray_yaml._Cluster, ray_yaml._Type, Settings)

    def mapping(properties, others, **more):
        return {"type": "object", "properties": dict.fromkeys(sorted(others), True) | properties, **more}

    node_type = mapping(parts["_Type"]["properties"], ray_keys._TYPE_ON_MACHINES, additionalProperties=False)
    provider = mapping(
        {"type": {"enum": list(RAY_YAML_TYPES)}, **parts["Settings"]["properties"]}, (), required=["type"]
    )
    own = {"provider": provider, "available_node_types": {"type": "object", "additionalProperties": node_type}}
    rays = {*ray_keys._TOP, *ray_keys._ON_MACHINES, *ray_keys._LEGACY, *ray_keys._NO_EFFECT}
    root = mapping(parts["_Cluster"]["properties"] | own, rays, required=["provider"], additionalProperties=False)
    return DIALECT | {"title": "Ray's cluster YAML, as roomfor reads it"} | root


def texts():
    return {FOLDER / f"{build.__name__}.json": json.dumps(build(), indent=1) + "\n" for build in (snapshot, config)}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for path, text in texts().items():
        path.write_text(text)
