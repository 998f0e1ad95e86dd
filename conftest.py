"""Every test runs in a network with only loopback, so no server that a test starts can be reached or reach out."""

from roomfor.demo.network import enter_private_network

enter_private_network()

import pytest  # noqa: E402
from hypothesis import HealthCheck, settings  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    """Real servers share two cores and keep their own time, so their tests get one more try. The summary lists each."""
    for item in items:
        if item.get_closest_marker("real"):
            item.add_marker(pytest.mark.flaky(reruns=1))
