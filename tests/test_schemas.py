import json

import jsonschema
import pytest
import yaml

from roomfor.sources import snapshot_file
from scripts import json_schemas
from tests.support import ROOT, snapshot

CONFIG = (
    "provider: {type: process, prices: {cpu: 0.2}}\navailable_node_types: {cpu: {resources: {CPU: 4, memory: 8Gi}}}"
)


def errors(name, text):
    schema = json.loads((ROOT / f"schemas/{name}.json").read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    return [error.message for error in jsonschema.Draft202012Validator(schema).iter_errors(yaml.safe_load(text))]


def test_the_published_schemas_are_current():
    assert all(path.read_text() == text for path, text in json_schemas.texts().items()), "run `make generated`"


@pytest.mark.parametrize(
    ("name", "path"),
    [
        ("snapshot", "examples/cluster.yaml"),
        ("config", "src/roomfor/demo/cluster.yaml"),
    ],
)
def test_files_that_roomfor_reads_are_valid(name, path):
    assert errors(name, (ROOT / path).read_text()) == []


@pytest.mark.parametrize("version", [1, 2])
def test_a_snapshot_is_valid_once_it_is_saved_again(version):
    stored = snapshot((ROOT / f"tests/sources/snapshot-v{version}.yaml").read_text())
    assert errors("snapshot", snapshot_file.to_text(stored)) == []


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("snapshot", "demand: []"),
        ("snapshot", "nodes: [{resources: {CPU: -1}}]"),
        ("config", CONFIG.replace("8Gi", "lots")),
        ("config", CONFIG.replace("resources", "resource")),
    ],
)
def test_mistakes_are_caught(name, text):
    assert errors(name, text)
