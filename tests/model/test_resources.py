import pytest
from hypothesis import given
from hypothesis import strategies as st

from roomfor.model.resources import Resources, parse_amount


@pytest.mark.parametrize(
    ("resource", "written", "amount"),
    [
        ("CPU", "500m", 5000),
        ("CPU", 0.1, 1000),
        ("CPU", " 2 ", 20_000),
        ("CPU", 2 / 3, 6666),
        ("memory", "32Gi", 32 * 2**30),
        ("memory", "32 GiB", 32 * 2**30),
        ("memory", "1.5G", 1_500_000_000),
        ("memory", "1e9", 10**9),
        ("memory", "1288490188800m", 1288490188),
    ],
)
def test_quantities(resource, written, amount):
    assert parse_amount(resource, written) == amount


@pytest.mark.parametrize(
    ("resource", "written", "cause"),
    [
        ("CPU", -1, "negative"),
        ("CPU", "four", "not an amount"),
        ("CPU", "1,5", "not an amount"),
        ("CPU", True, "not an amount"),
        ("CPU", float("nan"), "not an amount"),
        ("CPU", "500M", "only suffix"),
        ("CPU", 0.00001, "less than 0.0001"),
        ("memory", "512m", "write Mi"),
        ("memory", "9e99", "more than any cluster"),
    ],
)
def test_an_amount_that_cannot_be_meant_is_refused(resource, written, cause):
    with pytest.raises(ValueError, match=cause):
        parse_amount(resource, written)


@given(st.dictionaries(st.sampled_from(["CPU", "memory", "x"]), st.integers(0, 10**11)))
def test_amounts_survive_being_shown_as_numbers(amounts):
    assert Resources.parse(Resources(amounts).numbers()) == Resources(amounts)
