"""Attributes and methods whose results are computed when they are first asked for."""

from collections.abc import Callable
from functools import wraps
from typing import Any, Generic, TypeVar, cast

Value = TypeVar("Value")
Method = TypeVar("Method", bound=Callable[..., Any])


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
    """Unlike `functools.cache`, the results are kept on the instance, and so are freed with it."""

    @wraps(method)
    def recall(instance: Any, *arguments: Any) -> Any:
        key = method, arguments
        try:
            return instance._results[key]
        except (AttributeError, KeyError):
            result = instance.__dict__.setdefault("_results", {})[key] = method(instance, *arguments)
            return result

    return cast(Method, recall)
