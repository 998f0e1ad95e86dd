"""Sources give facts, and views the words for them."""

import ast

import pytest

from roomfor.errors import InputError
from roomfor.model.facts import Fact
from roomfor.model.masked import masked
from roomfor.sources import snapshot_file
from roomfor.views.why.phrases import OPTIONAL_PART, PHRASES, VALUE, kubernetes, kueue, ray, say, yarn
from tests.support import ROOT, snapshot


def facts_in_the_source():
    for path in (ROOT / "src/roomfor").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            is_a_fact = isinstance(node, ast.Call) and getattr(node.func, "id", None) == "Fact"
            if is_a_fact and isinstance(node.args[0], ast.Constant):
                yield node.args[0].value, {keyword.arg for keyword in node.keywords}


def test_every_fact_has_a_phrase_for_just_its_values_and_no_phrase_is_unused():
    facts = list(facts_in_the_source())
    assert {code for code, _ in facts} | {"text"} == set(PHRASES)
    for code, given in facts:
        known, required = (
            {name for name, _ in VALUE.findall(each)} for each in (PHRASES[code], OPTIONAL_PART.sub("", PHRASES[code]))
        )
        assert required <= given <= known, code


def test_no_two_schedulers_use_one_code():
    codes = [code for table in (kubernetes, kueue, ray, yarn) for code in table.PHRASES]
    assert len(codes) == len(set(codes))


@pytest.mark.parametrize(
    ("fact", "said"),
    [
        (Fact("claim_missing", claim="data", namespace="ml", near=None), "its volume claim data, which does not exist in ml"),
        (Fact("claim_missing", claim="{near}[x]", namespace="ml", near="b"), "its volume claim {near}[x], which does not exist in ml (but b does)"),
        (Fact("describe_pod", namespace="ml", pod="a; rm -r b"), "see kubectl describe pod -n ml 'a; rm -r b'"),
        (Fact("licence", server="a", seats=1200), "licence (server: a, seats: 1,200)"),
    ],
)  # fmt: skip
def test_values_stay_text_and_a_fact_without_a_phrase_is_still_told(fact, said):
    assert say(fact) == said


def test_a_fact_is_saved_whole_and_masked_at_any_depth():
    read = snapshot("""demands: [{resources: {}, state: held, awaiting: [a licence, {code: admission_checks, checks: [
        {code: admission_check, name: a, state: Retry, message: "https://ann:hunter2@host/"}]}]}]""")
    assert snapshot(snapshot_file.to_text(read)) == read == snapshot(snapshot_file.to_text(read, as_yaml=True))
    assert "hunter2" in snapshot_file.to_text(read) and "hunter2" not in snapshot_file.to_text(masked(read))


def test_a_fact_needs_a_code():
    with pytest.raises(InputError, match="a mapping with a code"):
        snapshot("demands: [{resources: {}, awaiting: [{name: a}]}]")
