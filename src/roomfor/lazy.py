"""Attributes and methods whose results are computed when they are first asked for."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Generic, TypeVar, cast

Value = TypeVar("Value")
Method = TypeVar("Method", bound=Callable[..., Any])

_LATEST = 32


class Lazy(Generic[Value]):
    """Unlike `cached_property` on Python 3.11, it holds no lock that all instances share.

    With that lock, one slow reader of the dashboard would hold up the scaler's own report.
    """

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self._compute = compute

    def __get__(self, instance: object, owner: type | None = None) -> Value:
        value = instance.__dict__[self._compute.__name__] = self._compute(instance)
        return value


def remembered(method: Method) -> Method:
    """Unlike `functools.cache`, the results are kept on the instance, and are freed with it at once.

    A cache around a bound method is a cycle, which would keep a server's old snapshots until a full collection.
    """
    return _remembering(method, None)


def latest_remembered(method: Method) -> Method:
    """As `remembered`, for large results: only the last few are kept."""
    return _remembering(method, _LATEST)


def _remembering(method: Method, most: int | None) -> Method:
    attribute = f"_results_of_{method.__name__}"

    @wraps(method)
    def recall(instance: Any, *arguments: Any) -> Any:
        try:
            return instance.__dict__[attribute][arguments]
        except KeyError:
            results = instance.__dict__.setdefault(attribute, {})
        if len(results) == most:
            del results[next(iter(results))]
        result = results[arguments] = method(instance, *arguments)
        return result

    return cast(Method, recall)
