"""JSON that is safe to print."""

import re

# In UTF-8: DEL and the C1 controls, which a terminal obeys, and the marks that break or reverse a line.
_UNSAFE = re.compile(rb"\x7f|\xc2[\x80-\x9f]|\xe2\x80[\xa8-\xae]|\xe2\x81[\xa6-\xa9]")


def for_terminal(json: bytes) -> bytes:
    """The same value. JSON itself escapes only the controls below the space."""
    if json.isascii() and b"\x7f" not in json:
        return json
    return _UNSAFE.sub(lambda found: b"\\u%04x" % ord(found[0].decode()), json)
