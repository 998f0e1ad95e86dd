"""A snapshot is read as it was typed, and what would exhaust the machine is refused with its cause."""

import json
import resource
import subprocess

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from roomfor.documents import Document
from roomfor.errors import InputError
from roomfor.sources.files import read_documents
from tests.support import ROOMFOR, snapshot

TRAPS = [
    "12.10",
    "no",
    "010",
    "On",
    "True",
    "1e3",
    "1_000",
    "0x1F",
    "1:30",
    "2024-01-02",
    ".5",
    "+1",
    "null",
    "~",
    ".inf",
]


@pytest.mark.parametrize("typed", TRAPS)
def test_unquoted_text_stays_as_it_was_typed(typed):
    read = snapshot(f"""
node_types:
  - &shared
    name: a
    resources: {{CPU: 1}}
    labels: {{k: {typed}, {typed}: v}}
  - {{<<: *shared, name: b}}
demands:
  - resources: {{CPU: 1}}
    selector:
      k: {typed}
    fallbacks:
      - k:
        - {typed}
""")
    assert [dict(each.labels) for each in read.node_types] == [{"k": typed, typed: "v"}] * 2
    assert [each.written() for each in read.demands[0].need.selectors] == [{"k": typed}] * 2


@given(
    st.text("0123456789.+_xeE:noyNY", min_size=1, max_size=6).filter(
        lambda text: not text.endswith(":") and text[0] != ":"
    )
)
def test_any_unquoted_name_or_label_is_read_as_typed(typed):
    (node,) = snapshot(f"nodes:\n- name: {typed}\n  resources: {{}}\n  labels:\n    k: {typed}\n").nodes
    assert (node.name, node.labels["k"]) == (typed, typed)


def test_numbers_and_switches_keep_their_meaning_and_a_leading_zero_is_not_octal():
    (node,) = snapshot(
        "nodes: [{resources: {CPU: 010, GPU: .5, x: 1_000}, count: 012, head: yes, idle_seconds: 1.50, type: null}]"
    ).nodes
    assert node.resources.numbers() == {"CPU": 10, "GPU": 0.5, "x": 1000}
    assert (node.count, node.head, node.idle_seconds, node.type) == (12, True, 1.5, None)


def test_files_that_are_joined_are_read_as_typed_too():
    files = [
        Document(name, f"nodes: [{{name: {name}, resources: {{}}, labels: {{cuda: 12.10}}}}]".encode()) for name in "ab"
    ]
    assert [node.labels["cuda"] for node in read_documents(files).nodes] == ["12.10"] * 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("idle_timeout_minutes: 1:30", "base 60"),
        ("taken_at: 1766740000000", "not milliseconds"),
        ('{"source": "\\ud800"}', "half of a character"),
        ("source: !!timestamp x", "does not suit its tag"),
        ("partial: !!bool x", "does not suit its tag"),
        ("taken_at: 1" + ":1" * 2000, "over 1,000 digits"),
        (f"source: &a {'x' * 200_000}\nwarnings: [{'*a,' * 50_000}]", "aliases expand past"),
        (f"x: &a [{'y' * 200_000}]\nwarnings: [{'*a,' * 50_000}]", "aliases expand past"),
    ],
    ids=lambda text: text[:30],
)
def test_what_cannot_be_read_safely_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        snapshot(text)


@given(st.lists(st.text(':ab\\"', max_size=2), max_size=4), st.sampled_from([":", "\\u003a", "\\u003A"]))
def test_a_repeated_key_in_json_is_refused_whatever_colons_the_text_has(keys, colon):
    pairs = ", ".join(f"{json.dumps(key)}: {json.dumps(key)}".replace("a", colon) for key in keys)
    text = f'{{"source": "{colon}", "nodes": [{{"resources": {{}}, "labels": {{{pairs}}}}}]}}'
    distinct = {key.replace("a", ":") for key in keys}
    if len(distinct) == len(keys):
        assert dict(snapshot(text).nodes[0].labels) == {key: key for key in distinct}
    else:
        with pytest.raises(InputError, match="given twice"):
            snapshot(text)


def test_a_fault_far_down_a_long_list_of_holders_is_named_by_its_place():
    holders = [{"name": f"h{number}", "node": "n", "resources": {"CPU": 0.25}} for number in range(2500)]
    assert [each.name for each in snapshot(json.dumps({"holders": holders})).holders] == [h["name"] for h in holders]
    holders[2100]["resources"] = {"CPU": -1}
    with pytest.raises(InputError, match=r"holders\[2100\].resources: CPU is -1"):
        snapshot(json.dumps({"holders": holders}))


def test_a_pair_of_surrogates_is_one_character():
    assert snapshot(json.dumps({"source": "\N{ROCKET}"})).source == "\N{ROCKET}"


@pytest.mark.parametrize("command", ["why", "plan"])
def test_a_strict_pack_of_very_many_gpus_is_answered_in_bounded_memory(command):
    gang = {"strategy": "STRICT_PACK", "bundles": [{"GPU": 900_000_000}, {"GPU": 0.5}]}
    text = yaml.dump({"node_types": [{"resources": {"GPU": 8}}], "nodes": [{"resources": {"GPU": 8}}], "gangs": [gang]})
    result = subprocess.run(
        [ROOMFOR, command, "--file", "-"],
        input=text,
        text=True,
        capture_output=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9,) * 2),
    )
    assert "too_large" in result.stdout, result.stderr
