"""Every test runs in a network with only loopback, so no server that a test starts can be reached or reach out."""

from pathlib import Path

from roomfor.demo.network import enter_private_network

enter_private_network()

from hypothesis import HealthCheck, settings  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--suite", help="Run this suite of `make conformance`. Without it, no suite is run.")


def pytest_collection_modifyitems(config, items):
    named_files = {Path(argument.partition("::")[0]).resolve() for argument in config.args}

    def is_wanted(item):
        marker = item.get_closest_marker("suite")
        return item.path in named_files or (marker.args[0] if marker else None) == config.option.suite

    config.hook.pytest_deselected(items=[item for item in items if not is_wanted(item)])
    items[:] = filter(is_wanted, items)
    # Files that start servers go first, so that the quick ones even out the workers at the end.
    slow = {item.path for item in items if item.get_closest_marker("real")}
    items.sort(key=lambda item: item.path not in slow)
