import pytest

from roomfor.documents import Document
from roomfor.errors import InputError
from roomfor.model.resources import Resources
from roomfor.simulation.workload import Tasks, read


def workload(text):
    return read(Document("jobs", text.encode()), {"disk"}).tasks


@pytest.mark.parametrize(
    "text",
    [
        "arrival,duration,count,CPU,GPU,memory\n0,90,3,2,,4Gi\n60,1800,,1,0.5,\n",
        "\r\n Name; Arrival ;Duration;COUNT;cpu;gpu;Memory;\r\nb;1760000060;0.5h;1;1000m;0.5;0;\r\n\r\n"
        '"a;x";1760000000;90 s;3.0;2;0;4294967296;',
        "sep=;\narrival;duration;count;CPU;GPU;memory\n0;1,5 minutes;3;2;;4Gi\n60;0,5h;;1;0,5;\n",
        "Jobs of March,,\nExported,2026-04-01\n\narrival,duration,count,CPU,GPU,memory\n0,90,3,2,,4Gi\n60,1800,,1,0.5,\n",
        "```csv\narrival\tduration\tcount\tCPU\tGPU\tmemory\tuser\n0\t90\t3\t2\t\t4Gi\tann\n60\t1800\t\t1\t0.5\t\t\n```\n",
        '// exported\n{"arrival": 0, "duration": 90, "count": 3, "resources": {"CPU": 2, "memory": "4Gi"}}\n\n'
        '{"arrival": "1min", "duration": 1800, "CPU": 1, "GPU": 0.5, "memory": null}',
    ],
)
def test_every_way_of_writing_it_reads_the_same(text):
    assert workload(text) == [
        Tasks(0, 90, Resources.parse({"CPU": 2, "memory": "4Gi"}), 3),
        Tasks(60, 1800, Resources.parse({"CPU": 1, "GPU": 0.5}), 1),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no tasks"),
        pytest.param("arrival,duration," + "x" * 200_000, "line 1: field larger than field limit", id="a huge cell"),
        ('[{"arrival": 0, "duration": 1, "CPU": 1}]', "a JSON array, not JSON Lines"),
        ("arival,duration,CPU\n0,1,1", "line 2: arrival is missing. Is 'arival' meant"),
        ("arrival,duration,CPU\n0,1,1\n0,-5,1", "line 3: duration is '-5', not a time"),
        ("arrival,duration,CPU\n0,1,0,5", "has 4 cells, but the header has 3"),
        ("arrival,duration,CPU,cpu\n0,1,1,2", "CPU is given twice"),
        ("arrival,duration,CPU,disk\n0,1,1,2\n0,1,1,n/a", "line 3: disk holds both text and amounts"),
        (
            "job_id,arrival,duration,CPU\n1001,0,1,1",
            "line 2: job_id holds numbers, but no node type has such a resource",
        ),
        ("arrival,duration,GPU\n0,1,n/a", "GPU is 'n/a', not an amount"),
        ("arrival;duration;CPU\n0;1;1,500", "CPU is '1,500', not an amount .* Write a decimal point"),
        ("arrival,duration,CPU\n0,500ms,1", "duration is '500ms', not a time"),
        ("0,1,1\narrival,duration,CPU\n0,1,1", "line 1: no header with the columns arrival and duration"),
        ("name,arrival,duration,CPU\na,0,1,1\nTotal,,1,1", "line 3: arrival is blank.* remove totals"),
        ("arrival,duration,GPU\n0,1,1.5", "Ask for whole GPUs"),
        ("arrival,duration\n0,1", "asks for no resources"),
        ("arrival,duration,count,CPU\n0,1,1.5,1", "count is 1.5"),
        ("arrival,duration,count,CPU\n0,1,9999999,1", "over the limit of 5,000,000 tasks"),
        ('{"arrival": 0, "duration": 1, "CPU": 1}\n{"arrival": 0', "line 2: expected one JSON object"),
    ],
)
def test_bad_input_is_named_with_its_line(text, message):
    with pytest.raises(InputError, match=message):
        workload(text)


def test_a_field_that_is_ignored_or_probably_misread_gets_a_warning():
    text, tiny = read(Document("jobs", b"arrival,duration,memory,user\n0,1,16,ann")).warnings
    assert "user holds text" in text and "under 1 MiB" in tiny
