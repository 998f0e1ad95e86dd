"""Sizes of workers on this machine."""

import os

import psutil

from roomfor.errors import InputError
from roomfor.model.resources import CPU, GPU, MEMORY, UNIT
from roomfor.providers.dialect import Dialect, PartlyRead
from roomfor.providers.schema import Draft, apply_settings
from roomfor.sources.ray.sizing import for_tasks


class Process(Dialect):
    boot_seconds = 5.0
    join_minutes = 10.0
    has_machines = False

    def complete(self, file: PartlyRead) -> list[Draft]:
        apply_settings(file.drafts, file.settings, f"{file.path}: provider")
        for draft in file.workers:
            _size(draft, file.path)
        return file.workers


def _size(draft: Draft, path: str) -> None:
    draft.offer(CPU, (os.cpu_count() or 1) * UNIT, "this machine's cores")
    draft.offer(MEMORY, for_tasks(psutil.virtual_memory().total), "this machine's memory, less the object store")
    for resource in (CPU, GPU):
        if draft.amounts.get(resource, 0) % UNIT:
            place = f"available_node_types.{draft.node_type.name}.resources"
            raise InputError(
                f"{path}: {place}: {resource} must be a whole number, since `ray start` takes no fraction."
            )
