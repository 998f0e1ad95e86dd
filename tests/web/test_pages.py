"""What the pages say, read as HTML. What needs a browser is in test_browser.py."""

import csv
import re
import time
from contextlib import closing
from unittest.mock import ANY

import pytest

from roomfor.core.reporting.metering import Meter
from roomfor.core.scaling.decisions import Decision
from roomfor.model.snapshot import Snapshot
from roomfor.storage.history_writer import HistoryWriter
from tests.rigs.server import Server
from tests.sources.kubernetes import kueue_manifests as k
from tests.sources.kubernetes import manifests as m
from tests.support import ROOT, eventually, roomfor, roomfor_json, shared, snapshot
from tests.web.busy import busy_cluster
from tests.web.conftest import CLUSTER
from tests.web.reading import Html, visit

ONE_NODE = "nodes: [{name: w, resources: {GPU: 4}, available: {}, price: 3600}]\n"


def every_page(server, address):
    while address:
        yield (page := visit(server, address))
        address = next(iter(page.links("^Next$")), None)


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("busy")
    now = time.time()
    decisions = [Decision(now - 500 + number, "removed", "cpu32", nodes=(f"old-{number}",)) for number in range(250)]
    with closing(HistoryWriter(folder / "history.sqlite")) as history:
        history.record(now - 200, Snapshot(), {}, decisions)
    with Server(folder, "--file", busy_cluster(folder / "busy.json"), "--interval", 3) as server:
        yield server.ready()


def test_a_user_finds_their_own_jobs_from_any_page(busy):
    assert all('role="search"' in visit(busy, address) for address in ("/", "/nodes", "/cost"))
    jobs = visit(busy, visit(busy, "/search?q=HANA").links("^hana$")[0])
    assert "15 of 300 match" in jobs.words and "bob" not in jobs.partition("<tbody>")[2]
    assert "It belongs to hana" in visit(busy, jobs.links("^train$")[0]).words
    assert visit(busy, "/search?q=visi").links("^vision$") and visit(busy, "/search?q=node-1234").links("^node-1234$")


def test_jobs_of_one_name_have_links_of_their_own(busy):
    assert len(set(visit(busy, "/waiting?q=train").links("^train$"))) == 2 * 20  # to the job, and to its task


def test_lists_sort_and_filter_by_their_address(busy):
    page = visit(busy, "/waiting?queue=research&reason=fragmented")
    for first in ("ann", "tess"):
        page = visit(busy, page.links("^User$")[0])
        assert re.search(r'data-label="user"><a [^>]+>(\w+)', page)[1] == first
    assert "8 of 150 match" in visit(busy, "/waiting?user=ann").words
    assert "None of the waiting work passes" in visit(busy, "/waiting?queue=vision").words


@pytest.mark.parametrize(
    ("address", "row", "count"),
    [
        ("/queues?name=research", r"job=[0-9a-f]{8}", 150),
        ("/scaling", r"old-\d+", 250),
        ("/jobs", r"job=[0-9a-f]{8}", 300),
    ],
)
def test_no_list_is_cut(busy, address, row, count):
    assert len({found for page in every_page(busy, address) for found in re.findall(row, page)}) == count


def test_a_page_past_the_end_shows_the_end(busy):
    words = visit(busy, "/waiting?start=5000").words
    assert "this is its end: 101 to 150 of 150" in words and "Nothing is waiting" not in words


def test_a_tile_leads_to_its_nodes_and_a_node_says_what_runs_there(busy):
    nodes = visit(busy, "/nodes")
    assert "at most 6 on one node" in nodes.words
    tile = visit(busy, nodes.links(r"(?s)^\d+ nodes.*5/8 free")[0])
    assert set(re.findall(r'data-label="GPU free">(\S+?)<', tile)) == {"5/8"}
    node = visit(busy, tile.links(r"^node-\d+$")[0])
    assert re.search(r"GPU free 5/8 .* Why it stays Busy.* worker 1 task \S+ \w+ \w+ – 24 CPU, 3 GPU", node.words)
    assert "No node is called" in visit(busy, "/node?name=nobody", 404).words


def test_why_narrows_to_a_user_or_a_queue(server):
    def names(*flags):
        return [entry["name"] for entry in roomfor_json("why", *flags, "--file", CLUSTER)["waiting"]]

    assert names("--user", "search-team") == ["evaluate"] and names("--queue", "research") == ["train", "pretrain"]
    assert server.client.get("/api/v1/why?user=search-team").json() == roomfor_json(
        "why", "--user", "search-team", "--file", CLUSTER
    )
    nobody = roomfor("why", "--user", "serch-team", "--file", CLUSTER).stdout
    assert "Nothing of serch-team is waiting" in nobody and "Did you mean 'search-team'?" in nobody


@pytest.mark.parametrize("address", ["/waiting?who=nobody-at-all", "/waiting?who=train&at=soon"])
def test_an_error_keeps_its_form(server, address):
    page = visit(server, address, 400)
    assert 'role="alert">' in page and all(f'value="{typed}"' in page for typed in re.findall(r"=([\w-]+)", address))


def test_a_look_back_keeps_an_absolute_time_in_its_links(server):
    eventually(lambda: server.client.get("/waiting?at=0s").is_success)
    links = visit(server, "/waiting?at=0s").links("^(train|llm|research|User)$")
    assert len(links) > 4 and all(re.search(r"at=20\d\d-\d\d-\d\dT[^&]+Z", each) for each in links)
    assert "as it was at" in visit(server, links[-1]).words


def test_work_that_has_stopped_waiting_is_recalled_and_not_taken_for_another(live, change):
    change(
        ONE_NODE
        + "jobs: [{id: a1, name: train, user: ann}]\ndemands: [{name: train, job: a1, resources: {GPU: 8}, waiting_seconds: 840}]"
    )
    with live:
        link = visit(live.ready(), "/waiting").links("^train$")[0]
        eventually(lambda: live.client.get("/api/v1/waits?who=train").json()["earlier"])
        change(
            ONE_NODE
            + "jobs: [{id: b1, name: train-v2, user: bob}]\ndemands: [{name: train-v2, job: b1, resources: {GPU: 1}}]"
        )
        linked = eventually(lambda: "No longer waiting" in (words := visit(live, link).words) and words)
        assert (
            "train (user ann) last waited until" in linked
            and "14 min: too_large" in linked
            and "train-v2" not in linked
        )
        assert "near match" in visit(live, "/waiting?who=train").words
        assert roomfor_json("why", "train", "--server", live.url)["near_match"]
        assert "roomfor_longest_wait_seconds{" not in eventually(
            lambda: 'reason="full"} 1' in (text := live.client.get("/metrics").text) and text
        )
        change(ONE_NODE)
        eventually(lambda: not live.client.get("/api/v1/why").json()["waiting"])
        printed = roomfor("why", "train", "--server", live.url).stdout
        assert re.search(r"no longer waits.\n.*for at least 14 min: too_large.\n  At that time: .*8 GPU", printed)
    assert roomfor_json("why", "a1", "--history", live.history)["earlier"][0]["reason"] == "too_large"
    assert roomfor("why", "never-seen", "--history", live.history).returncode == 2


def test_counted_rows_zeros_and_warnings_are_told_as_they_are(live, change):
    change("""
autoscaler: roomfor
warnings: [Some pods could not be read.]
node_types: [{name: t, resources: {CPU: 4}, min_workers: 2}]
nodes: [{name: row, type: t, count: 5, idle_seconds: 900}, {name: g, resources: {GPU: 1}, available: {}}]
queues: [{name: q}]
""")
    with live:
        assert "3 of 5: due to be removed; 2 of 5: held by min_workers" in visit(live.ready(), "/nodes").words
        assert "Node g stays: not of a type that is scaled." in roomfor("why", "g", "--server", live.url).stdout
        assert [(each["count"], each["stays"]) for each in live.client.get("/api/v1/why?who=row").json()["nodes"]] == [
            (3, False),
            (2, True),
        ]
        assert "Some pods could not be read." in visit(live, "/queues?name=q").words
        assert "20 CPU, 0 GPU" in visit(live, "/queues").words


def test_a_chart_says_the_present_value_shows_an_outage_and_keeps_gpus_at_zero(live, change):
    change(ONE_NODE + "demands: [{resources: {GPU: 1}, count: 14}]")
    with live:
        eventually(lambda: "now 14, peak 14" in live.client.get("/").text)
        change("nodes: [")
        eventually(lambda: "Stale" in live.client.get("/").text)
        change("nodes: []")
        eventually(lambda: "Nothing is waiting" in live.client.get("/").text)
        assert "now 0, peak 14" in visit(live, "/").words
        eventually(lambda: re.search(r"not observed GPU in use now 0%, peak 100%", visit(live, "/").words))


def test_cost_by_command_route_page_and_counter(live, change):
    change(
        ONE_NODE.replace("{}", "{GPU: 1}")
        + "jobs: [{id: j, name: train, user: ann}]\nholders: [{name: t, node: w, job: j, resources: {GPU: 3}}]"
    )
    with live:
        eventually(lambda: live.client.get("/api/v1/cost").json().get("usd"))
        assert roomfor_json("cost", "--by", "label:team", "--server", live.url)["by"] == "label:team"
        assert live.client.get("/api/v1/cost", params={"by": "colour"}).status_code == 400
        cost = roomfor_json("cost", "--by", "user", "--since", "1h", "--server", live.url)
        assert cost["usd"] == pytest.approx(cost["observed_seconds"], abs=0.01)  # the node costs $1 a second
        assert (cost["rows"][0]["name"], cost["rows"][0]["usd"]) == ("ann", pytest.approx(3 * cost["idle_usd"]))
        assert cost["unobserved_seconds"] > 3000
        page = visit(live, "/cost")
        assert "Idle 25%" in page.words and "peak $3,600/h" in page.words
        assert [row["name"] for row in csv.DictReader(visit(live, page.links("CSV")[0]).splitlines())] == [
            "train",
            "(idle)",
        ]
        assert "25% stood idle" in visit(live, "/node?name=w").words
        counters = dict(
            re.findall(r"^roomfor_(\w*)cost_usd_total\S* ?\S* (\S+)$", live.client.get("/metrics").text, re.MULTILINE)
        )
        assert float(counters[""]) == pytest.approx(4 * float(counters["idle_"])) == float(counters["queue_"]) * 4 / 3
    assert "25% stood idle" in roomfor("cost", "--history", live.history).stdout
    assert "not a span" in roomfor("cost", "--history", live.history, "--since", "lately").stderr


def test_a_pause_is_said_once_on_every_page_and_a_kept_node_says_so(live, change):
    change(
        ONE_NODE
        + "controls: [{order: pause_launches, by: ann, reason: a bad image}, {order: keep, node: w, reason: debugging}]"
    )
    with live:
        for address in ("/", "/waiting", "/jobs", "/queues", "/nodes", "/scaling", "/cost", "/fit?resources=GPU=1"):
            assert visit(live.ready(), address).count("Launches are paused by ann") == 1, address
        assert "w is kept until it is released: debugging" in visit(live, "/node?name=w").words
        assert re.findall(r"roomfor_paused(.*) 1.0", live.client.get("/metrics").text) == ['{what="launches"}']


def test_kueues_queues_have_their_kinds_flavors_and_metrics(tmp_path):
    with Server(tmp_path, "--file", shared("cases/kueue/borrowing.json")) as server:
        queues = visit(server.ready(), "/queues")
        assert "speech ClusterQueue" in queues.words and "speech/main LocalQueue" in queues.words
        assert "Quota by flavor" in visit(server, queues.links("^vision$")[0]).words
        assert "LocalQueue speech/main" in visit(server, queues.links("^speech/main$")[0]).words
        metrics = server.client.get("/metrics").text
        assert re.search(r'^roomfor_waiting{queue="speech",reason="\w+"} [1-9]', metrics, re.MULTILINE)
        assert re.search(
            r'^roomfor_queue_flavor_borrowed{.*queue="vision",resource="GPU"} [1-9]', metrics, re.MULTILINE
        )
        assert "ClusterQueue speech" in visit(server, "/fit?resources=GPU=1&queue=speech/main&priority=5").words


def test_a_dear_node_says_what_keeps_it(live, change):
    change("""
node_types: [{name: big, resources: {CPU: 16}, price: 4}, {name: small, resources: {CPU: 2}, price: 1}]
nodes: [{name: w, type: big, available: {CPU: 15}}]
holders: [{name: f, node: w, resources: {CPU: 1}}]
""")
    with live:
        for address in ("/scaling", "/node?name=w", "/waiting?who=w"):
            assert "$3.00/h less on 1 new small node, but task f may not be moved" in visit(live.ready(), address).words


def test_a_refused_browser_gets_a_page(server):
    reply = server.client.get("/", headers={"Host": "rebound.example", "Accept": "text/html"})
    assert reply.status_code == 403 and "<h1>" in reply.text and "example cluster" not in reply.text


def test_links_match_exactly_shared_gpus_are_not_drawn_free_and_decisions_are_found_by_their_words(live, change):
    change("""
    nodes: [{name: w, resources: {GPU: 4}, available: {GPU: 2}, gpu_free: [0.5, 0.5, 0.5, 0.5], price: 3600, labels: {zone: a}},
            {name: w2, resources: {CPU: 1}, labels: {zone: ab}}]
    jobs: [{id: hers, user: ann}, {id: anothers, user: joanna}]
    holders: [{name: t, node: w, job: hers, resources: {GPU: 0.5}}, {name: t, node: w, job: anothers, resources: {GPU: 0.5}, count: 3}]
    """)
    with closing(HistoryWriter(live.history)) as history:
        history.record(
            time.time(),
            Snapshot(),
            {},
            [Decision(time.time(), "launch", "big"), Decision(1e9, "removed", "t", nodes=("w2",))],
        )
    with live:
        (own,) = eventually(lambda: visit(live, "/cost?by=user").links("^ann$"))
        assert "hers" in (words := visit(live, own).words) and "anothers" not in words
        (labelled,) = visit(live, "/node?name=w").links("^zone=a$")
        assert "1 of 2 match" in visit(live, labelled).words
        assert (
            re.findall(r'<i class="cell (\w+)">', visit(live, "/nodes").partition('class="cells"')[2])[:4]
            == ["shared"] * 4
        )
        assert "Launching 1 big" in (words := visit(live, "/scaling?q=Launching").words) and "w2" not in words
        assert (
            "Decisions" in visit(live, "/node?name=w2").words and "Decisions" not in visit(live, "/node?name=w").words
        )
        assert "anothers" not in visit(live, "/waiting?who=t&user=ann").words
        assert 'name="since" value="soon"' in visit(live, "/cost?since=soon", 400)


def test_the_history_can_be_read_while_the_cluster_has_never_been(tmp_path):
    with closing(HistoryWriter(tmp_path / "history.sqlite")) as history:
        history.record(time.time(), snapshot("demands: [{name: train, resources: {GPU: 1}}]"), {})
    with Server(tmp_path, "--ray", "127.0.0.1:1") as server:
        assert "Look back" in visit(server, "/", 503).words and "train" in visit(server, "/waiting?at=0s").words
        assert server.client.get("/api/v1/why?at=0s").json()["waiting"][0]["name"] == "train"


def test_a_link_to_a_ray_job_does_not_open_another_that_has_got_its_id(live, change):
    def job_of(user):
        return ONE_NODE.replace("{}", "{GPU: 3}") + (
            f"jobs: [{{id: '02000000', name: train.py, user: {user}}}]\n"
            f"holders: [{{name: held-by-{user}, node: w, job: '02000000', resources: {{GPU: 1}}}}]\n"
            f"demands: [{{name: task-of-{user}, job: '02000000', resources: {{GPU: 4}}}}]"
        )

    change(job_of("ann"))
    with live:
        eventually(lambda: live.client.get("/api/v1/waits?who=02000000").json()["earlier"])
        eventually(lambda: visit(live, "/cost").links("^train.py$"))
        links = {
            link for path in ("/", "/jobs", "/cost", "/node?name=w") for link in visit(live, path).links("^train.py$")
        }
        (of_ann,) = links
        change(job_of("bob"))
        old = eventually(lambda: "given to another job" in (page := visit(live, of_ann)).words and page)
        assert "task-of-ann (job train.py, user ann) last waited" in old.words and "-bob" not in old.words
        eventually(lambda: live.client.get("/api/v1/waits?who=task-of-bob").json()["earlier"])
        change(job_of("bob").partition("demands")[0])
        (of_bob,) = old.links("^train.py$")
        new = eventually(lambda: "task-of-bob (job" in (words := visit(live, of_bob).words) and words)
        assert "held-by-bob" in new and "-ann" not in new


def test_a_node_says_what_it_was_bought_for_and_can_be_found_when_it_is_gone(live):
    now = time.time()
    decisions = [
        Decision(now - 100, "launch", "gpu", work=(("<fit>", 2),), jobs=(("train", "ann"),)),
        Decision(now - 98, "launch", "gpu", work=(("embed", 1),), jobs=(("index", "bob"),)),
        Decision(now - 50, "joined", "gpu", nodes=("i-0abc",), seconds=50),
        Decision(now - 49, "joined", "gpu", nodes=("i-0abc1",), seconds=49),
        Decision(now - 9, "removed", "gpu", nodes=("i-0abc",)),
    ]
    with closing(HistoryWriter(live.history)) as history:
        history.record(now, Snapshot(), {}, decisions)
    with live:
        (found,) = visit(live.ready(), "/search?q=0AB").links("^i-0abc$")
        node = visit(live, found)
        assert re.search(r"gone.* Why it was bought .* for 2 × <fit> \(job train of ann \)", node.words)
        assert "bob" not in node.words and "bob" in visit(live, "/node?name=i-0abc1").words
        assert node.links("^train of ann$") == ["/waiting?who=train&user=ann"]
        assert visit(live, "/scaling").links("^i-0abc$") == [found] * 2


def test_each_wait_of_a_common_name_can_be_looked_back_at(live, change):
    jobs = ", ".join(f"{{id: j{number}, user: u{number}}}" for number in range(5))
    demands = ", ".join(f"{{name: train, job: j{number}, resources: {{GPU: 8}}}}" for number in range(5))
    change(f"{ONE_NODE}jobs: [{jobs}]\ndemands: [{demands}]")
    with live:
        eventually(lambda: live.client.get("/api/v1/waits?who=train").json()["earlier"])
        change(ONE_NODE)
        links = eventually(lambda: Html(live.client.get("/waiting?who=train").text).links("^Look back$"))
        assert sorted(re.search(r"too_large .* user (u\d)", visit(live, link).words)[1] for link in links) == [
            f"u{number}" for number in range(5)
        ]


def test_a_queue_shows_its_guarantee_and_leads_to_those_that_starve_it(tmp_path):
    with Server(tmp_path, "--file", ROOT / "examples/queues.yaml") as server:
        queues = server.ready().client.get("/api/v1/queues").json()["queues"]
        (starved,) = (queue for queue in queues if queue.get("starvation") and queue["leaf"])
        page = visit(server, f"/queues?name={starved['name']}")
        assert f"{starved['guarantee']['GPU']} guaranteed" in page.words
        assert starved["starved_by"] and all(page.links(f"^{name}$") for name in starved["starved_by"])


def test_a_resource_that_kueue_has_no_quota_of_is_not_said_to_be_used_up(live, change):
    queue = k.cluster_queue("cpu-only", k.group(k.quotas("plain", cpu=4)))
    change(m.dump(m.node("a", cpu=8, gpu=2), k.flavor("plain"), queue))
    with live:
        assert "GPU free No quota" in visit(live.ready(), "/queues?name=cpu-only").words
        assert re.search(r"cpu-only (ClusterQueue )?4 CPU It has no quota of GPU", visit(live, "/queues").words)


def test_a_user_filter_shows_only_that_users_running_work(busy):
    running = visit(busy, "/waiting?user=ann").partition('id="running"')[2]
    assert set(re.findall(r'data-label="user"><a [^>]+>(\w+)', running)) == {"ann"}


def test_a_list_that_stays_open_agrees_with_the_page_of_its_node(tmp_path, change):
    change(ONE_NODE)
    with Server(tmp_path, "--file", tmp_path / "now.yaml", "--interval", 3) as server:
        assert "0/4 free" in visit(server.ready(), "/nodes").words
        change(ONE_NODE.replace("{}", "{GPU: 3}"))
        eventually(lambda: "GPU free 3/4" in visit(server, "/node?name=w").words)
        assert "3/4 free" in visit(server, "/nodes").words


def test_slurms_timeline_shows_the_gap_that_a_shorter_job_would_fit(tmp_path):
    with Server(tmp_path, "--file", ROOT / "examples/slurm") as server:
        for address in ("/nodes", "/waiting?job=5"):
            timeline = visit(server.ready(), address).partition('id="timeline"')[2]
            first_node = timeline.partition('data-key="gpu2"')[2].partition("</div>")[0]
            assert re.findall(r'class="(\w+)" x="([\d.]+)%".*?<title>(.*?)<', first_node, re.DOTALL) == [
                ("booked", ANY, "4 · big-run · cy"),
                ("running", "0.0", "2 · tts-train · dee"),
                ("gap", "0.0", "free for 1:57:00"),
            ]
            assert re.findall(r"Gap: .*?(\d GPU).* for up to (\S+)\.", timeline) == [("4 GPU", "1:57:00")]
        for limit, answer in (("1:57:00", "yes"), ("2:10:00", "no")):
            asked = {"resources": "GPU=4 memory=1Gi", "time": limit, "user": "ann"}
            assert server.client.get("/api/v1/fit", params=asked).json()["answer"] == answer
        assert "Gap" not in visit(server, "/waiting?job=4").words  # no job is ahead of it


def test_the_bill_of_many_jobs_is_sorted_filtered_and_turned(live):
    jobs = ", ".join(f"{{id: j{number}, user: {'ann' if number % 2 else 'bob'}}}" for number in range(1, 151))
    holders = ", ".join(
        f"{{name: t, node: w, job: j{number}, resources: {{CPU: {number}}}}}" for number in range(1, 151)
    )
    cluster = snapshot(
        f"nodes: [{{name: w, resources: {{CPU: 20000}}, price: 100}}]\njobs: [{jobs}]\nholders: [{holders}]"
    )
    meter = Meter()
    for seconds_ago in (120, 60):
        meter.observe(cluster, time.time() - seconds_ago)
    with closing(HistoryWriter(live.history)) as history:
        history.book(meter.periods, {})

    def numbers(*pages):
        return [int(number) for page in pages for number in re.findall(r'job=j(\d+)"', page)]

    with live:
        assert numbers(*every_page(live, "/cost")) == list(range(150, 0, -1))
        of_ann = visit(live, "/cost?user=ann&sort=CPU+hours")
        assert numbers(of_ann) == list(range(1, 151, 2)) and "75 of 15" in of_ann.words
        assert numbers(visit(live, f"/cost?start={10**30}")) == list(range(50, 0, -1))
