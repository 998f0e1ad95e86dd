"""Failures that are shown to the user as one message, with no traceback."""


class RoomforError(Exception):
    """The message names the file, field or address, the cause and the way out."""

    exit_code = 1


class InputError(RoomforError):
    """A file, flag or argument is wrong."""

    exit_code = 2


class SourceError(RoomforError):
    """The cluster could not be read."""


class MissingExtraError(RoomforError):
    def __init__(self, purpose: str, extra: str) -> None:
        super().__init__(f"{purpose} needs the '{extra}' extra. In roomfor's checkout, run: pip install '.[{extra}]'")
