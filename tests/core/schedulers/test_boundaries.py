"""The import check sees imports. This sees the rest of the core reach for a scheduler's fields or its name."""

import ast

from roomfor.model.snapshot import SchedulerName
from tests.support import ROOT

CORE = ROOT / "src/roomfor/core"


def test_only_its_own_folder_reads_the_fields_of_a_scheduler():
    names = {"SchedulerName", *SchedulerName}
    shared = [path for path in CORE.rglob("*.py") if path.parent.name not in names and path.name != "registry.py"]
    found = [
        f"{path.relative_to(CORE)}:{node.lineno}"
        for path in shared
        for node in ast.walk(ast.parse(path.read_text()))
        if (isinstance(node, ast.Attribute) and node.attr in names) or (isinstance(node, ast.Name) and node.id in names)
    ]
    assert CORE / "explain/explainer.py" in shared and found == []
