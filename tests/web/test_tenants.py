"""With real RBAC, nothing that a tenant can reach names another namespace's work."""

import html
import re

import pytest

from roomfor.core.decide import decide
from roomfor.runtime.redaction import namespaces_in, redacted
from roomfor.sources.files import FileSource
from roomfor.sources.snapshot_file import to_text
from roomfor.views.why.answer import why_answer
from tests.rigs.kubernetes import ControlPlane
from tests.rigs.server import Server
from tests.sources.kubernetes.manifests import namespace, node, pod, quota, workload
from tests.support import ROOT, eventually, roomfor_json


def test_each_namespace_gets_the_same_reasons_from_a_snapshot_without_the_others_names():
    whole = FileSource([str(ROOT / "examples" / name) for name in ("kueue.yaml", "kubectl.yaml")]).observe()
    names = {"vision": "pretrain|sweep", "speech": "asr", "research": "notebook", "search": "embedder|reindex"}
    assert namespaces_in(whole) == set(names)

    def reasons(snapshot, own):
        waiting = why_answer(decide(snapshot, "fast")).waiting
        return [(entry.name, entry.reason, len(entry.remedies)) for entry in waiting if entry.name.startswith(own)]

    for own in names:
        view = redacted(whole, [own])
        assert reasons(view, own) == reasons(whole, own)
        assert (
            re.findall("|".join(rf"\b{other}\b|{names[other]}" for other in names if other != own), to_text(view)) == []
        )


@pytest.mark.real
def test_a_tenant_gets_answers_and_events_about_their_own_work_and_no_name_from_another_namespace(tmp_path):
    with ControlPlane() as plane:
        plane.create(node("a", gpu=2))
        for name in ("mine", "secret-team"):
            plane.create(namespace(name))
        plane.create(quota("secret-team/secret-quota", {"pods": "3"}))
        eventually(
            lambda: plane.try_to_create(pod("secret-team/secret-holder", gpu=2, labels={"user": "secret-person"}))
        )
        eventually(lambda: plane.get("/api/v1/namespaces/secret-team/pods/secret-holder")["spec"].get("nodeName"))
        plane.run(pod("secret-team/secret-holder"))
        plane.create(workload("Job", "secret-team/secret-job", 4, gpu=1))
        plane.create(pod("mine/train", gpu=2))
        for account in ("ann", "nobody"):
            plane.kubectl("create", "serviceaccount", account, "-n", "mine")
        plane.kubectl("create", "role", "pods", "-n", "mine", "--verb=list", "--resource=pods")
        plane.kubectl("create", "rolebinding", "ann", "-n", "mine", "--role=pods", "--serviceaccount=mine:ann")
        flags = "--kube", "--kube-tokens", "--write-events", "--user-label", "user"
        with Server(tmp_path, *flags, env=plane.env | {"ROOMFOR_TOKEN": "admin"}) as server:

            def get(address, token):
                return server.client.get(address, headers={"Authorization": f"Bearer {token}"})

            eventually(lambda: all(name in get("/api/v1/why", "admin").text for name in ("secret-job", "mine/train")))
            assert "secret-person" in get("/jobs", "admin").text
            assert {get("/", token).status_code for token in ("made-up", plane.token("nobody", "mine"))} == {401}
            anns = plane.token("ann", "mine")
            (entry,) = roomfor_json("why", "--server", server.url, env={"ROOMFOR_TOKEN": anns})["waiting"]
            assert (entry["name"], entry["reason"], entry["holders"][0]["resources"]["GPU"]) == (
                "mine/train",
                "full",
                2,
            )
            narrowed = roomfor_json("why", "--server", server.url, "-n", "mine", env={"ROOMFOR_TOKEN": "admin"})
            assert [each["name"] for each in narrowed["waiting"]] == ["mine/train"]

            asked = "?who=train&GPU=1&resources=GPU%3D1&q=e"
            routes = [path for path, methods in get("/openapi.json", anns).json()["paths"].items() if "get" in methods]
            left = {*routes, *(route + asked for route in routes), "/", "/search?q=e", "/fit?resources=GPU%3D1"}
            left |= {"/waiting?at=0s", "/api/v1/why?at=0s", "/api/v1/snapshot?at=0s", "/api/v1/fit?GPU=1"}
            left |= {"/api/v1/why?who=secre", "/api/v1/queues?name=secre", "/api/v1/waits?who=train"}
            seen = set()
            while left:
                seen.add(address := left.pop())
                reply = get(address, anns)
                assert reply.status_code < 500 and "secret" not in reply.text, (address, reply.text)
                links = map(html.unescape, re.findall(r'href="(/[^"#]*)', reply.text))
                left |= {link for link in links if "sort=" not in link} - seen
            assert len(seen) > 40

            described = eventually(
                lambda: "roomfor" in (text := plane.kubectl("describe", "pod", "train", "-n", "mine")) and text
            )
            assert re.search(r"Warning +Full .* roomfor .*To start it", described) and "secret" not in described
            eventually(lambda: "roomfor" in plane.kubectl("describe", "job", "secret-job", "-n", "secret-team"))
        events = plane.get("/api/v1/namespaces/mine/events")["items"]
        ours = [each["message"] for each in events if each["source"].get("component") == "roomfor"]
        assert len(ours) <= 3  # the turns were many, and the remedy may have changed as the other pods came
