"""Saved replies of a ResourceManager."""

from collections.abc import Sequence

from roomfor.documents import Document
from roomfor.errors import InputError
from roomfor.model.snapshot import Snapshot
from roomfor.sources.yarn.replies import decode
from roomfor.sources.yarn.state import to_snapshot


def read(documents: Sequence[Document]) -> Snapshot:
    replies = [decode(document) for document in documents]
    for document, reply in zip(documents, replies, strict=True):
        if refusal := reply.refusal:
            said = f"{refusal.exception}: {refusal.message}"
            raise InputError(f"{document.name} holds the ResourceManager's error ({said}). Save the reply again.")
    return to_snapshot(replies)
