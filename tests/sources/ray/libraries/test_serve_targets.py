import pickle
from dataclasses import dataclass

from hypothesis import given
from hypothesis import strategies as st

from roomfor.sources.ray.libraries.serve_targets import Target, read_targets


@dataclass(frozen=True)
class DeploymentID:
    name: str
    app_name: str


def checkpoint(targets, protocol=5, payload=None):
    states = {
        DeploymentID(name, app): {
            "info": {
                "user_config": payload,
                "autoscaling_config": {"min_replicas": target.min_replicas} if target.autoscaling else None,
            },
            "target_num_replicas": target.replicas,
        }
        for (app, name), target in targets.items()
    }
    return pickle.dumps(states, protocol)


NAMES = st.sampled_from(["chat", "LLM", "name", "é", "default"])
TARGETS = st.integers(0, 10**6).map(Target) | st.builds(Target, st.integers(0, 9), st.just(True), st.integers(0, 9))


@given(st.dictionaries(st.tuples(NAMES, NAMES), TARGETS), st.sampled_from([2, 4, 5]))
def test_targets_are_read_whichever_strings_repeat(targets, protocol):
    assert read_targets(checkpoint(targets, protocol)) == {"/".join(key): each for key, each in targets.items()}


def test_nothing_in_the_checkpoint_is_run(tmp_path):
    class Writes:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    assert read_targets(checkpoint({("chat", "LLM"): Target(3)}, payload=Writes())) == {"chat/LLM": Target(3)}
    assert not (tmp_path / "ran").exists()


@given(st.integers(0, 150), st.binary(max_size=20))
def test_a_damaged_checkpoint_raises_nothing(length, rest):
    assert read_targets(checkpoint({("chat", "LLM"): Target(3)})[:length] + rest).keys() <= {"chat/LLM"}
