import pytest

import roomfor
from tests import support
from tests.support import roomfor_json
from tests.web.conftest import CLUSTER


def test_the_api_returns_what_the_commands_print():
    for answer, arguments in (
        (roomfor.status(CLUSTER), ["status"]),
        (roomfor.why("train", CLUSTER), ["why", "train"]),
        (roomfor.fit({"GPU": 2, "memory": "8Gi"}, CLUSTER, count=4), ["fit", "GPU=2", "memory=8Gi", "--count=4"]),
        (roomfor.fit([{"GPU": 2}] * 2, CLUSTER, selector={"zone": "a"}), ["fit", "--bundle=2*GPU=2", "-l", "zone=a"]),
        (roomfor.queues("search", CLUSTER), ["queues", "search"]),
        (roomfor.jobs(CLUSTER, user="search-team"), ["jobs", "--user", "search-team"]),
        (roomfor.plan(roomfor.Source(files=[str(CLUSTER)])), ["plan"]),
    ):
        printed = roomfor_json(*arguments, "--file", CLUSTER)
        printed.pop("cpu_seconds", None)
        assert roomfor.to_dict(answer) == printed
        assert f"{answer}\n" == support.roomfor(*arguments, "--file", CLUSTER).stdout or arguments == ["plan"]


def test_in_a_notebook_no_is_false_names_stay_text_and_every_function_is_listed():
    assert roomfor.fit({"GPU": 1}, CLUSTER) and not roomfor.fit({"GPU": 9}, CLUSTER)
    html = roomfor.fit({"<b>": 1}, CLUSTER)._repr_html_()
    assert "&lt;b&gt;" in html and "<b>" not in html and "\x1b" not in html
    assert {"status", "why", "fit", "plan", "queues", "jobs", "cost"} <= set(dir(roomfor))


def test_bad_input_is_an_input_error():
    with pytest.raises(roomfor.InputError, match="negative"):
        roomfor.fit({"GPU": -1}, CLUSTER)
