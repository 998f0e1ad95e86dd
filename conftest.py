"""Every test runs in a network with only loopback, so no server that a test starts can be reached or reach out."""

from roomfor.demo.network import enter_private_network

enter_private_network()

from hypothesis import HealthCheck, settings  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Files that start servers go first, so that the quick ones even out the workers at the end."""
    slow = {item.path for item in items if item.get_closest_marker("real")}
    items.sort(key=lambda item: item.path not in slow)
