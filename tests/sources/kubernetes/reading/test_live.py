"""The source and the client against a real API server, scheduler and controller manager."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing

import pytest

from roomfor.clients.kubernetes import kubeconfig
from roomfor.clients.kubernetes.client import Client
from roomfor.errors import InputError, SourceError
from roomfor.sources.kubernetes.reading import mirror
from roomfor.sources.kubernetes.source import KubernetesSource
from tests.rigs.kubernetes import BIN, ControlPlane
from tests.rigs.ray import free_port
from tests.sources.kubernetes.manifests import NVIDIA, named, namespace, node, pod, quota, reasons, workload
from tests.support import eventually, roomfor, roomfor_json

pytestmark = pytest.mark.real

RBAC = "rbac.authorization.k8s.io"


@pytest.fixture(scope="module")
def plane():
    """Two nodes with 7 of 8 GPUs free. In ml, a quota of 2 GPUs, and a Job and a Deployment that want more."""
    with ControlPlane("--watch-cache=false") as plane:  # so that compacting etcd expires versions at once
        for name in ("ml", "strict"):
            plane.create(namespace(name))
        for name in "ab":
            plane.create(node(name, gpu=8))
        plane.run(plane.create(pod("other", on="b", gpu=1)))
        plane.create(quota("ml/gpus", {f"requests.{NVIDIA}": "2"}))
        plane.create(quota("strict/limits", {"limits.cpu": "8"}))
        eventually(lambda: all(each["status"] for each in plane.get("/api/v1/resourcequotas")["items"]))
        plane.create(workload("Job", "ml/train", 4, pod_spec={"nodeName": "a"}, gpu=1))
        eventually(lambda: len(plane.get("/api/v1/namespaces/ml/pods")["items"]) == 2)
        for each in plane.get("/api/v1/namespaces/ml/pods")["items"]:
            plane.run(each | {"apiVersion": "v1", "kind": "Pod"})
        plane.create(workload("Deployment", "ml/web", 3, gpu=1))
        plane.create(workload("Job", "strict/careless", 1, cpu=1))
        plane.create(pod("eight", gpu=8))
        plane.create(pod("sixteen", gpu=16))
        yield plane


def source_for(path, **options):
    return closing(KubernetesSource(kubeconfig=str(path), **options))


def grant(plane, account, resources, in_namespace=None):
    scope, metadata = ("", named(f"{in_namespace}/{account}")) if in_namespace else ("Cluster", {"name": account})
    common = {"apiVersion": f"{RBAC}/v1", "metadata": metadata}
    rules = [{"apiGroups": ["", "apps", "batch"], "resources": resources, "verbs": ["list", "watch"]}]
    plane.create(common | {"kind": f"{scope}Role", "rules": rules})
    role = {"apiGroup": RBAC, "kind": f"{scope}Role", "name": account}
    plane.create(
        common | {"kind": f"{scope}RoleBinding", "roleRef": role, "subjects": [{"kind": "User", "name": account}]}
    )


def acting_as(plane, user, home="default"):
    return plane.write_kubeconfig(user, {"token": plane.admin_token, "as": user}, home)


def entries(answer):
    return {entry["name"]: (entry["reason"], entry["count"]) for entry in answer["waiting"]}


EXPECTED = {
    "default/eight": ("fragmented", 1),
    "default/sixteen": ("too_large", 1),
    "ml/train": ("quota", 2),
    "ml/web": ("quota", 3),
    "strict/careless": ("held", 1),
}


def test_live_and_saved_clusters_give_the_same_reasons(plane):
    eventually(lambda: entries(roomfor_json("why", "--kube", env=plane.env)) == EXPECTED)
    for form in ("json", "yaml"):
        saved = plane.kubectl("get", "all,nodes,resourcequotas,events", "-A", "-o", form)
        assert entries(roomfor_json("why", "--file", "-", stdin=saved)) == EXPECTED


def test_a_refusal_that_is_not_about_room_is_quoted(plane):
    eventually(lambda: "must specify limits.cpu" in roomfor("why", "job/careless", "--kube", env=plane.env).stdout)


def test_status_fit_queues_and_snapshot(plane, tmp_path):
    assert roomfor_json("status", "--kube", env=plane.env)["histograms"]["GPU"] == {"6": 1, "7": 1}
    assert roomfor_json("fit", "GPU=1", "--kube", env=plane.env)["fits_now"] == 13
    assert roomfor_json("fit", "GPU=1", "--kube", "--queue", "ml", env=plane.env)["waiting"][-1]["reason"] == "quota"
    (queue,) = roomfor_json("queues", "ml", "--kube", env=plane.env)["queues"]
    assert (queue["pending_containers"], queue["free"]["GPU"]) == (5, 0)
    roomfor("snapshot", "--kube", "-o", tmp_path / "saved.json", env=plane.env)
    assert entries(roomfor_json("why", "eight", "--file", tmp_path / "saved.json")) == {
        "default/eight": ("fragmented", 1)
    }


def test_kubectl_runs_it_as_a_plug_in(plane):
    env = os.environ | plane.env | {"PATH": os.pathsep.join([sys.prefix + "/bin", os.environ["PATH"]])}
    command = [BIN / "kubectl", "roomfor", "why", "deployment/web", "-n", "ml", "--json"]
    answer = json.loads(subprocess.run(command, env=env, capture_output=True, check=True).stdout)
    assert entries(answer) == {"ml/web": ("quota", 3)}


def test_naming_a_namespace_still_counts_the_pods_of_others(plane):
    with source_for(plane.kubeconfig, namespaces=["default"]) as source:
        assert sorted(reasons(source.observe())) == [("fragmented", 1), ("too_large", 1)]
    with source_for(plane.kubeconfig, namespaces=["strikt"]) as source, pytest.raises(InputError, match="'strict'"):
        source.observe()


def test_lists_are_paged(plane, monkeypatch):
    monkeypatch.setattr(mirror, "PAGE_SIZE", 1)
    with source_for(plane.kubeconfig) as source:
        snapshot = source.observe()
    assert (len(snapshot.nodes), len(snapshot.holders)) == (2, 3)


def test_with_rights_to_one_namespace_it_says_what_cannot_be_told(plane):
    grant(plane, "ann", ["*"], "default")
    with source_for(acting_as(plane, "ann")) as source:
        snapshot = source.observe()
    assert snapshot.partial and "may not list nodes" in snapshot.warnings[0]
    assert reasons(snapshot) == [("held", 1), ("held", 1)]

    grant(plane, "ann", ["nodes"])
    (entry,) = roomfor_json("why", "eight", "--kubeconfig", acting_as(plane, "ann"))["waiting"]
    assert "pods that cannot be seen" in entry["message"] and f"Insufficient {NVIDIA}" in entry["message"]


def test_without_the_right_to_volumes_and_budgets_it_still_answers_and_says_so(plane):
    grant(plane, "bob", ["nodes", "pods"])
    with source_for(acting_as(plane, "bob")) as source:
        snapshot = source.observe()
    assert ("fragmented", 1) in reasons(snapshot)
    assert all(kind in snapshot.warnings[-1] for kind in ("poddisruptionbudgets", "storageclasses", "resourceslices"))
    assert "clusterqueues" not in snapshot.warnings[-1]  # Kueue is not installed


def test_with_no_rights_it_fails_rather_than_show_an_empty_cluster(plane):
    result = roomfor("status", "--kubeconfig", acting_as(plane, "nobody"))
    assert result.returncode == 1 and "neither nodes nor pods" in result.stderr


@pytest.mark.parametrize("issues", ["token", "certificate"])
def test_a_credential_plug_in_is_run_and_run_again_once_its_credentials_expire(plane, tmp_path, issues):
    identity = plane.authority.issue_cert("admin", common_name="admin", organization_name="system:masters")
    pems = {"clientCertificateData": identity.cert_chain_pems[0], "clientKeyData": identity.private_key_pem}
    good = {"token": plane.admin_token} if issues == "token" else {k: pem.bytes().decode() for k, pem in pems.items()}
    (tmp_path / "now").write_text(json.dumps({"status": {"token": "expired"}}))
    (tmp_path / "next").write_text(json.dumps({"status": good}))
    script = 'test -n "$KUBERNETES_EXEC_INFO" && cd "$FOLDER" && cat now && cp next now'
    plugin = {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", script]}
    path = plane.write_kubeconfig("plugin", {"exec": plugin | {"env": [{"name": "FOLDER", "value": str(tmp_path)}]}})
    with source_for(path) as source:
        assert len(source.observe().nodes) == 2


def test_kubeconfigs_are_merged_and_a_context_is_chosen(plane):
    stale = plane.write_kubeconfig("stale", {"token": "a-secret"})
    env = {"KUBECONFIG": os.pathsep.join(["/absent", str(stale), str(plane.kubeconfig)])}
    refused = roomfor("status", "--kube", env=env)
    assert refused.returncode == 1 and "Log in again" in refused.stderr and "a-secret" not in refused.stderr
    assert len(roomfor_json("status", "--context", "admin", env=env)["nodes"]) == 2
    unknown = roomfor("status", "--context", "admn", env=env)
    assert unknown.returncode == 2 and "Did you mean 'admin'?" in unknown.stderr


def test_inside_a_pod_its_account_is_used(plane, tmp_path, monkeypatch):
    for name, text in {"token": plane.admin_token, "namespace": "ml", "ca.crt": plane.ca.read_text()}.items():
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "absent"))
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(plane.port))
    with closing(Client()) as client:
        assert (client.namespace, client.request("GET", "/readyz")) == ("ml", b"ok")


@pytest.mark.parametrize(
    ("old", "new", "code", "cause"),
    [
        ('"https://127.0.0.1:', '"https://127.0.0.1:CLOSED", "was": "', 1, "Cannot reach"),
        ('"certificate-authority"', '"no-authority"', 1, "certificate verify failed"),
        ("ca.crt", "absent.crt", 2, "cannot be read"),
        ('{"token"', '{"exec": {"command": "absent-plugin", "installHint": "Get it."}, "was"', 1, "Get it."),
        ('{"token"', '{"exec": {"command": "false"}, "was"', 1, "gave no credentials"),
        ('{"token"', '{"exec": "sh", "was"', 2, "Cannot use context admin"),
    ],
)
def test_a_broken_kubeconfig_gives_one_message(plane, old, new, code, cause):
    path = plane.folder / "broken.kubeconfig"
    path.write_text(plane.kubeconfig.read_text().replace(old, new.replace("CLOSED", str(free_port()))))
    result = roomfor("status", "--kubeconfig", path)
    assert (result.returncode, result.stderr.count("\n")) == (code, 1)
    assert cause in result.stderr and plane.admin_token not in result.stderr


def holders(source):
    return {holder.name for holder in source.observe().holders}


def test_after_two_readings_changes_arrive_by_watch_with_no_more_lists(plane, monkeypatch):
    monkeypatch.setattr(mirror, "_WATCH_SECONDS", 2)
    with source_for(plane.kubeconfig) as source:
        source.observe(), source.observe()
        monkeypatch.setattr(mirror.Mirror, "_list", lambda _: pytest.fail("listed again"))
        first = plane.create(pod("first", on="a"))
        eventually(lambda: "default/first" in holders(source))
        time.sleep(2.5)  # the server ends each watch, which resumes
        plane.run(first, "Succeeded")
        eventually(lambda: "default/first" not in holders(source))


def compact(plane):
    """Expire every version but the newest."""
    plane.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"generateName": "a", "namespace": "default"}})
    version = plane.get("/api/v1/nodes")["metadata"]["resourceVersion"]
    subprocess.run([BIN / "etcdctl", "--endpoints", plane.etcd, "compact", version], check=True, capture_output=True)


def test_a_watch_whose_version_has_expired_recovers(plane, monkeypatch):
    events, lines = [], Client.lines

    def late(client, path, params):
        if path.endswith("/pods") and not events:
            events.append(plane.create(pod("missed", on="a")))
            compact(plane)
        for line in lines(client, path, params):
            events.append(json.loads(line)["object"].get("code"))
            yield line

    monkeypatch.setattr(Client, "lines", late)
    with source_for(plane.kubeconfig) as source:
        eventually(lambda: "default/missed" in holders(source))
    assert 410 in events
    plane.delete(events[0])


def test_a_list_that_expires_between_pages_starts_again(plane, monkeypatch):
    first_pages, request = [], Client.request

    def slow(client, method, path, *body, **options):
        if path == "/api/v1/pods" and "continue" not in options["params"]:
            first_pages.append(path)
        elif path == "/api/v1/pods" and len(first_pages) == 1:
            compact(plane)
        return request(client, method, path, *body, **options)

    monkeypatch.setattr(mirror, "PAGE_SIZE", 2)
    monkeypatch.setattr(Client, "request", slow)
    with source_for(plane.kubeconfig) as source:
        assert (len(holders(source)), len(first_pages)) == (3, 2)


def test_a_lost_server_is_an_error_rather_than_old_data_and_its_return_is_noticed(plane):
    def fails():
        try:
            source.observe()
        except SourceError:
            return True

    with source_for(plane.kubeconfig) as source:
        source.observe(), source.observe()
        plane.stop("kube-apiserver")
        eventually(fails)
        plane.start_api_server()
        later = plane.create(pod("later", on="a"))
        eventually(lambda: "default/later" in holders(source))
        plane.delete(later)


def test_the_largest_job_is_read_and_an_autoscalers_event_is_passed_on(plane):
    job = plane.create(workload("Job", "default/forever", 1, {"completions": 2**31 - 1, "suspend": True}, cpu="1e30"))
    about = {"kind": "Pod", "name": "sixteen", "namespace": "default"}
    said = {"reason": "TriggeredScaleUp", "type": "Normal", "message": "pod triggered scale-up"}
    event = {"apiVersion": "v1", "kind": "Event", "metadata": named("sixteen.1"), "involvedObject": about}
    event = plane.create(event | said | {"source": {"component": "cluster-autoscaler"}})
    try:
        found = entries(roomfor_json("why", "--kube", env=plane.env))
        assert (found["default/forever"], found["default/sixteen"]) == (("held", 1), ("launching", 1))
    finally:
        plane.delete(job)
        plane.delete(event)


def test_a_frozen_api_server_gives_no_reading():
    with ControlPlane(scheduler=False, controllers=False) as plane, source_for(plane.kubeconfig) as source:
        source.observe()
        source.observe()  # which starts the watches
        with ThreadPoolExecutor(1) as pool:
            with plane.frozen("kube-apiserver"):
                reading = pool.submit(source.observe)
                assert not wait([reading], timeout=3).done
            assert reading.result().nodes == ()
