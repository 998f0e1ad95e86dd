import pytest

import roomfor
from tests.support import roomfor_json
from tests.web.conftest import CLUSTER


def test_the_api_returns_what_the_commands_print():
    for answer, arguments in (
        (roomfor.status(CLUSTER), ["status"]),
        (roomfor.why("train", CLUSTER), ["why", "train"]),
        (roomfor.fit({"GPU": 2, "memory": "8Gi"}, CLUSTER, count=4), ["fit", "GPU=2", "memory=8Gi", "--count=4"]),
        (roomfor.fit([{"GPU": 2}] * 2, CLUSTER, selector={"zone": "a"}), ["fit", "--bundle=2*GPU=2", "-l", "zone=a"]),
        (roomfor.plan(roomfor.Source(files=[str(CLUSTER)])), ["plan"]),
    ):
        printed = roomfor_json(*arguments, "--file", CLUSTER)
        printed.pop("cpu_seconds", None)
        assert roomfor.to_dict(answer) == printed


def test_bad_input_is_an_input_error():
    with pytest.raises(roomfor.InputError, match="negative"):
        roomfor.fit({"GPU": -1}, CLUSTER)
