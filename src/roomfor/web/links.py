"""Links to jobs, and sentences in which names are links."""

import re
from collections.abc import Mapping

from markupsafe import Markup, escape

from roomfor.web.listing import link

_RAY_JOB_ID = re.compile(r"[0-9a-f]{8}")


def job_link(job_id: str | None, job_name: str | None, user: str | None, /, **query: object) -> str:
    """Ray numbers its jobs from 1 again when its head restarts, so such a link also says whose job it means."""
    is_reusable = job_id is not None and _RAY_JOB_ID.fullmatch(job_id)
    return link("/waiting", job=job_id, of=whose_job(job_id, job_name, user) if is_reusable else None, **query)


def whose_job(job_id: str | None, job_name: str | None, user: str | None) -> str:
    """ann/train.py: what the history tells jobs of one id apart by."""
    return f"{user or ''}/{job_name or job_id}"


def linked(text: str, addresses: Mapping[str, str]) -> Markup:
    """Where one of the names stands whole in the text, it leads to its address."""
    names = sorted((name for name in addresses if name and name in text), key=len, reverse=True)
    if not names:
        return escape(text)
    parts = re.split(rf"(?<![\w./-])({'|'.join(map(re.escape, names))})(?![\w/-]|\.\w)", text)
    anchor = Markup('<a href="{}">{}</a>')
    return Markup().join(
        anchor.format(addresses[part], part) if position % 2 else part for position, part in enumerate(parts)
    )
