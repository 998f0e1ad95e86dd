import re
from xml.etree import ElementTree

from tests.support import ROOT, roomfor, roomfor_json

EXAMPLES = ROOT / "examples"


def test_configs_are_compared_and_drawn(tmp_path):
    odd = tmp_path / "<small> & soon.yaml"
    odd.write_text((EXAMPLES / "simulate-small.yaml").read_text())
    configs = ("--config", EXAMPLES / "simulate-large.yaml", "--config", odd)
    large, small = roomfor_json("simulate", EXAMPLES / "workload.csv", *configs, "--plot", tmp_path / "a.svg")["runs"]
    assert large["tasks"] == small["tasks"] == 636
    assert small["usd"] < large["usd"] and small["utilisation"]["GPU"] > large["utilisation"]["GPU"]
    drawing = ElementTree.parse(tmp_path / "a.svg")
    assert len(drawing.findall("{*}polyline")) == 4
    assert str(odd) in [text.text for text in drawing.findall("{*}text")]


def test_a_bad_workload_gets_one_message():
    result = roomfor("simulate", "-", "--config", EXAMPLES / "simulate-small.yaml", stdin="arrival,CPU\n0,1\n")
    assert (result.returncode, result.stderr) == (2, "Error: standard input, line 2: duration is missing.\n")


def test_a_config_that_drops_work_is_not_said_to_save(tmp_path):
    (cpus := tmp_path / "cpus.yaml").write_text(
        "provider: {type: process, prices: {c: 0.1}}\navailable_node_types: {c: {resources: {CPU: 8}}}"
    )
    configs = ("--config", EXAMPLES / "simulate-large.yaml", "--config", cpus)
    text = roomfor("simulate", "-", *configs, stdin="arrival,duration,CPU,GPU\n0,60,1,0\n0,2h,1,1\n").stdout
    assert "did not run the same tasks" in text and "saves" not in text and "%)" not in text


def test_a_curve_is_drawn_and_names_the_setting_and_what_is_in_its_way(tmp_path):
    work = "arrival,duration,GPU\n" + "".join(f"{hour}h,10min,1\n" for hour in range(12))
    flags = ("simulate", "-", "--config", EXAMPLES / "simulate-small.yaml")
    text = roomfor(*flags, "--mean-wait", "1min", "--plot", tmp_path / "a.svg", stdin=work).stdout
    assert re.search(r"Use `waiting_usd_per_hour: [1-9]\d*`, and remove the cluster's idle time-out", text)
    assert len(ElementTree.parse(tmp_path / "a.svg").findall("{*}polyline")) == 1
    assert roomfor(*flags, "--mean-wait", "soon", stdin=work).returncode == 2
    (free := tmp_path / "free.yaml").write_text(
        "provider: {type: process}\navailable_node_types: {g: {resources: {GPU: 1}}}"
    )
    assert "Add 'g' under prices" in roomfor("simulate", "-", "--config", free, "--curve", stdin=work).stderr
