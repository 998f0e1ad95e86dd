"""Lists what the roomfor on Python's path offers its users, one promise a line.

    PYTHONPATH=CHECKOUT_OF_THE_RELEASE/src python -m tests.released.promises > tests/released/0.1.0.txt

A later roomfor keeps the release's promises when its own listing has every one of those lines, except that
it may require less.
"""

import dataclasses
import importlib
import inspect
import pkgutil
import tempfile
from pathlib import Path

import click
import msgspec.inspect as types
from prometheus_client.parser import text_string_to_metric_families

import roomfor
import roomfor.views
from roomfor.cli.main import main
from roomfor.model.snapshot import Snapshot
from tests.rigs.server import Server
from tests.support import eventually

CLUSTER = Path(__file__).with_name("cluster.yaml")
JSON_OF = {
    "status": "Status",
    "why": "Why",
    "fit": "Fit",
    "plan": "PlanAnswer",
    "queues": "Queues",
    "simulate": "Simulation",
    "node": "Machine",
    "config check": "ConfigAnswer",
}
AGENT_REPORT = {
    "names": ["w1"],
    "interval_seconds": 600,
    "measurement": {
        "cpu": {"limit": 4, "used": 1, "throttled_share": 0},
        "memory": {"limit": 100, "used": 95, "oom_kills": 1},
        "gpus": [{"index": 0, "utilization": 0.5, "memory_used": 1}],
    },
}


def commands(group=main, path="roomfor"):
    context = click.Context(group)
    for name in group.list_commands(context):
        command, typed = group.get_command(context, name), f"{path} {name}"
        yield typed
        if isinstance(command, click.Group):
            yield from commands(command, typed)
        yield f"{typed} requires: {' '.join(each.opts[-1] for each in command.params if each.required)}".strip()
        for position, argument in enumerate(each for each in command.params if isinstance(each, click.Argument)):
            yield f"{typed} argument {position}"
            if argument.nargs == -1:
                yield f"{typed} argument {position} repeats"
        for option in (each for each in command.params if isinstance(each, click.Option)):
            yield from _flags(typed, option)


def _flags(command, option):
    for flag in option.opts:
        yield f"{command} {flag} {'is a switch' if option.is_flag else 'takes a value'}"
        if option.multiple:
            yield f"{command} {flag} repeats"
        for choice in getattr(option.type, "choices", ()):
            yield f"{command} {flag} {choice}"
        if isinstance(option.default, str | int | float) and not option.is_flag:
            yield f"{command} {flag} defaults to {option.default}"


def json_fields():
    found = pkgutil.walk_packages(roomfor.views.__path__, "roomfor.views.")
    classes = {
        name: value
        for module in (importlib.import_module(each.name) for each in found)
        for name, value in vars(module).items()
        if isinstance(value, type) and value.__module__ == module.__name__
    }
    for command, name in JSON_OF.items():
        yield from _fields(f"json of {command}: ", types.type_info(classes[name]))
    yield from _fields("json of snapshot: ", types.type_info(Snapshot))


def _fields(path, kind):
    match kind:
        case types.Metadata():
            yield from _fields(path, kind.type)
        case types.UnionType():
            for member in kind.types:
                yield from _fields(path, member)
        case types.StructType():
            for field in kind.fields:
                inner = f"{path}.{field.encode_name}"
                yield from _fields(inner, field.type)
                if field.required and "snapshot" not in path:
                    yield f"{inner} is always there"
                    if not getattr(field.type, "includes_none", False):
                        yield f"{inner} is never null"
        case types.ListType() | types.VarTupleType():
            yield from _fields(f"{path}[]", kind.item_type)
        case types.DictType():
            yield from _fields(f"{path}.*", kind.value_type)
        case types.LiteralType():
            yield from (f"{path} may be {value}" for value in kind.values)
        case types.EnumType():
            yield from (f"{path} may be {member.value}" for member in kind.cls)
        case types.NoneType():
            pass
        case _:
            yield f"{path} holds {type(kind).__name__.removesuffix('Type').lower()}"


def python_names():
    for name in roomfor.__all__:
        value, dotted = getattr(roomfor, name), f"python roomfor.{name}"
        yield dotted
        if inspect.isfunction(value) or dataclasses.is_dataclass(value):
            parameters = list(inspect.signature(value).parameters.values())
            yield f"{dotted} requires: {' '.join(each.name for each in parameters if each.default is each.empty)}".strip()
            for position, each in enumerate(parameters):
                yield f"{dotted} takes {each.name}{'' if each.default is each.empty else f'={each.default!r}'}"
                if each.kind is each.POSITIONAL_OR_KEYWORD:
                    yield f"{dotted} takes {each.name} at position {position}"
        elif issubclass(value, Exception):
            yield from (f"{dotted} is a {base.__name__}" for base in value.__mro__[1:-2])
        else:
            yield from (f"{dotted} has {field}" for field in value.__struct_fields__)


def served():
    with (
        tempfile.TemporaryDirectory() as folder,
        Server(Path(folder), "--file", CLUSTER, env={"ROOMFOR_AGENT_TOKEN": "t"}) as server,
    ):
        client = server.ready().client
        for path, methods in client.get("/openapi.json").json()["paths"].items():
            for method, operation in methods.items():
                route, parameters = f"route {method.upper()} {path}", operation.get("parameters", [])
                yield f"{route} requires: {' '.join(each['name'] for each in parameters if each['required'])}".strip()
                yield from (f"{route} takes {each['name']}" for each in parameters)
        client.post("/api/v1/agents", json=AGENT_REPORT, headers={"Authorization": "Bearer t"}).raise_for_status()
        metrics = eventually(lambda: 'node="w1"' in (text := client.get("/metrics").text) and text)
    for family in text_string_to_metric_families(metrics):
        for sample in family.samples:
            yield f"metric {sample.name} is a {family.type} by: {' '.join(sorted(sample.labels))}".strip()


def promises():
    return sorted({*commands(), *json_fields(), *python_names(), *served()})


if __name__ == "__main__":
    print("\n".join(promises()))
