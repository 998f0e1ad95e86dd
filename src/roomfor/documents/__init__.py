"""JSON and YAML as people save them: read within stated limits, and converted to types with errors by field."""

from roomfor.documents.document import Document
from roomfor.documents.typed import convert, from_written, to_written
from roomfor.documents.yaml_scan import too_deep

__all__ = ["Document", "convert", "from_written", "to_written", "too_deep"]
