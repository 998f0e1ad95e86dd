import pytest

from roomfor.core.explain.lookup import look_up
from tests.support import snapshot

CLUSTER = snapshot("""
nodes: [{name: w, resources: {CPU: 1}, available: {}}]
holders: [{name: Loader, id: c0ffee0001, node: w, resources: {CPU: 1}}]
demands:
  - {name: train-v2, resources: {CPU: 1}, ids: [abcdef0123]}
  - {name: pod-1, resources: {CPU: 1}, owner: {kind: deployment, name: web}}
  - {name: Loader, resources: {CPU: 1}, ids: [c0ffee0001], state: starting}
""")


@pytest.mark.parametrize(
    ("who", "work", "exact"),
    [("TRAIN-V2", 0, True), ("abcd", 0, True), ("train", 0, False), ("n-v2", 0, False), ("web", 1, True)],
)
def test_only_a_whole_name_or_the_start_of_an_id_is_exact(who, work, exact):
    found = look_up(CLUSTER, who)
    assert (found.work, found.exact) == ({work}, exact)


def test_an_actor_in_its_constructor_is_not_also_said_to_run():
    found = look_up(CLUSTER, "Loader")
    assert (found.work, found.running) == ({2}, ())
