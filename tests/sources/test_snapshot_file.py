import pytest

from roomfor.errors import InputError
from roomfor.sources import snapshot_file
from roomfor.sources.files import FileSource
from tests.support import snapshot

TYPED = """
node_types: [{name: gpu4, resources: {CPU: 48, GPU: 4}, labels: {zone: a, spot: true}}]
nodes:
  - {name: w1, type: gpu4, available: {GPU: 3}}
  - {type: gpu4, state: Starting, count: "2"}
"""


def test_what_a_person_leaves_out_is_filled_in():
    first, second = snapshot(TYPED).nodes
    assert (first.resources.numbers(), first.available.numbers()) == ({"CPU": 48, "GPU": 4}, {"GPU": 3})
    assert (second.name, second.count, second.state, second.available) == ("node-2", 2, "starting", second.resources)
    assert dict(second.labels) == {"zone": "a", "spot": "true"}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
@pytest.mark.parametrize("as_json", [False, True])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding, as_json):
    text = snapshot_file.to_text(snapshot(TYPED)) if as_json else TYPED
    (tmp_path / "saved").write_text(text, encoding, newline="\r\n")
    assert FileSource([str(tmp_path / "saved")]).observe().nodes == snapshot(TYPED).nodes


def test_a_what_if_adds_to_a_saved_cluster(tmp_path):
    (tmp_path / "saved").write_text(TYPED)
    (tmp_path / "more").write_text("nodes: [{name: extra, type: gpu4}]")
    nodes = FileSource([str(tmp_path / "saved"), str(tmp_path / "more")]).observe().nodes
    assert [node.name for node in nodes] == ["w1", "node-2", "extra"]


def test_a_node_of_an_unlisted_type_is_read_with_a_warning_if_it_has_its_own_size():
    (warning,) = snapshot(TYPED + "  - {type: gpu44, resources: {GPU: 4}}").warnings
    assert "'gpu44'" in warning and "Did you mean 'gpu4'?" in warning


def test_a_node_with_absurdly_many_gpus_is_refused(tmp_path):
    (tmp_path / "huge").write_text("nodes: [{name: huge, resources: {GPU: 1e9}}]")
    with pytest.raises(InputError, match="huge is over the limit of 1024 GPUs"):
        FileSource([str(tmp_path / "huge")]).observe()


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('// saved today\n{"nodes": []}', "begins with a comment"),
        ("demand: []", "unknown key 'demand'. Did you mean 'demands'?"),
        (
            "nodes: [{resources: {CPU: 1}, availabel: {}}]",
            "nodes[0]: unknown key 'availabel'. Did you mean 'available'?",
        ),
        ("demands: [{resources: {CPU: -1}}]", "demands[0].resources: CPU is -1"),
        ("demands: [{resources: {CPU: lots}}]", "CPU is 'lots', not an amount"),
        ("demands: [{resources: {CPU: 1}, count: 1.5}]", "demands[0].count: expected a whole number"),
        ("demands: [{resources: {GPU: 1.5}}]", "whole GPUs, or a fraction of one"),
        ("demands: [{count: 2}]", "'resources' is missing"),
        ("gangs: [{strategy: TIGHT, bundles: [{CPU: 1}]}]", "gangs[0].strategy: unknown value 'TIGHT'"),
        (TYPED + "  - {type: gpu5}", "nodes[2].type: unknown node type 'gpu5'. Did you mean 'gpu4'?"),
        (TYPED + "  - {name: w1, type: gpu4}", "the name 'w1' is used 2 times"),
        ("nodes: [{resources: {CPU: 1}, available: {CPU: 2}}]", "CPU is 2, but the node has 1"),
        ("nodes: []\nnodes: []", "'nodes' (line 2) is given twice"),
        ("version: 4", "Upgrade roomfor"),
        ("", "is empty"),
        ("nodes:\n\t- {}", "line 2: not valid YAML: YAML is indented with spaces"),
        ('{"nodes": [{"name": "a', "cut off"),
        ("<html>Sign in</html>", "XML or HTML"),
        ("nodes: " + "[" * 500, "nested more than 100"),
        ('{"nodes": ' + "[" * 100_000, "nested more than 100"),
        (BOMB, "aliases expand past"),
        ("nodes: &self [*self]", "aliases expand past"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_input_gets_one_message_that_names_the_cause(text, said):
    with pytest.raises(InputError) as refusal:
        snapshot(text)
    assert said in str(refusal.value)
