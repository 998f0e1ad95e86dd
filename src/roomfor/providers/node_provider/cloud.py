"""What roomfor needs of Azure and GCP beyond Ray's NodeProvider interface."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence


class Cloud(ABC):
    """Ray's `create_node` picks stopped machines by itself, and tags them only once they run, or never.

    A launch could then not be repeated safely. So here `create_node` makes only new machines, and `restart` is told
    which ones to start. The other methods answer from the latest `non_terminated_nodes`.
    """

    @abstractmethod
    def stopped_machines(self) -> dict[str, Mapping[str, str]]:
        """The tags of each of the cluster's stopped machines."""

    @abstractmethod
    def can_stop(self, node_id: str) -> bool:
        """Whether `terminate_node` only stops it."""

    @abstractmethod
    def restart(self, node_ids: Sequence[str], new_tags: Mapping[str, str]) -> None:
        """Tags first, so that no machine runs with a status which says that it needs no set-up."""

    def has_failed(self, node_id: str) -> bool:
        """Whether it is listed, although the cloud has given up on it."""
        return False
