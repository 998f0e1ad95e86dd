"""Failures that are shown to the user as one message, with no traceback."""

from roomfor.masking import mask


class RoomforError(Exception):
    """The message names the file, field or address, the cause and the way out."""

    exit_code = 1


class _QuotingError(RoomforError):
    """Its message may quote a file or a cluster, and so is cleared of secrets."""

    def __init__(self, message: str) -> None:
        super().__init__(mask(message))


class InputError(_QuotingError):
    """A file, flag or argument is wrong."""

    exit_code = 2


class SourceError(_QuotingError):
    """The cluster could not be read."""


class MissingExtraError(RoomforError):
    def __init__(self, purpose: str, extra: str) -> None:
        super().__init__(f"{purpose} needs the '{extra}' extra. In roomfor's checkout, run: pip install '.[{extra}]'")
