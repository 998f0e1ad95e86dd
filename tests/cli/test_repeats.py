import logging

from roomfor.cli.repeats import RepeatFilter


def logged(lines, level=logging.WARNING):
    repeats, passed = RepeatFilter(), []
    for second, text in lines:
        record = logging.makeLogRecord({"msg": "%s", "args": (text,), "levelno": level, "created": second})
        if repeats.filter(record):
            passed.append(record.getMessage())
    return passed


def test_a_warning_passes_three_times_a_minute_and_the_rest_are_counted():
    assert logged([(second, f"Socket {second} is 100% full.") for second in range(61)] + [(61, "Another.")]) == [
        "Socket 0 is 100% full.",
        "Socket 1 is 100% full.",
        "Socket 2 is 100% full. (More lines like this are left out for up to a minute.)",
        "Socket 60 is 100% full. (57 lines like this were left out.)",
        "Another.",
    ]


def test_decisions_are_never_left_out():
    assert len(logged([(0, f"Removed w{number}.") for number in range(50)], logging.INFO)) == 50
