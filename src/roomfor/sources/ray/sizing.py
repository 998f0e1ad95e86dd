"""How Ray divides a machine's memory when it is not told."""

_OBJECT_STORE_SHARE, _OBJECT_STORE_MOST = 0.3, 200 * 10**9


def for_tasks(total: int, object_store: int | None = None) -> int:
    """The `memory` that a node advertises: what its object store leaves of `total` bytes."""
    return max(total - (object_store or min(int(total * _OBJECT_STORE_SHARE), _OBJECT_STORE_MOST)), 0)
