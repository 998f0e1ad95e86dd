"""The base of every model type."""

from typing import Annotated

from msgspec import Meta, Struct

# The largest that Kubernetes and YARN accept. A product of two fits the 64-bit integers of the fit rule.
MAX_COUNT = 2**31 - 1

Count = Annotated[int, Meta(ge=0, le=MAX_COUNT)]
NonNegative = Annotated[float, Meta(ge=0, le=1e18)]


class Record(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Immutable, and saved in a snapshot file under its own field names.

    That makes each field name and default part of the file format. To change one, raise the format's version and
    teach `sources/snapshot_upgrade.py` the old form.
    """
