"""A node provider for Ray's own autoscaler: `scarce` is refused, and any other type never joins."""

from ray.autoscaler._private.fake_multi_node.node_provider import FakeMultiNodeProvider
from ray.autoscaler.node_launch_exception import NodeLaunchException
from ray.autoscaler.tags import TAG_RAY_NODE_STATUS, TAG_RAY_USER_NODE_TYPE


class Provider(FakeMultiNodeProvider):
    def create_node_with_resources_and_labels(self, node_config, tags, count, resources, labels):
        if tags[TAG_RAY_USER_NODE_TYPE] == "scarce":
            raise NodeLaunchException("InsufficientInstanceCapacity", "none left", None)
        self._nodes[self._next_hex_node_id()] = {"tags": tags | {TAG_RAY_NODE_STATUS: "setting-up"}}
