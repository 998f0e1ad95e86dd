"""Facts in words. A phrase completes the sentence of the field that its fact stands in, such as "It waits for ...".

In a phrase, {name} is a value, and a part in [brackets] is left out unless the fact has all the values in it.
{name:or} and {name:all} join a list with "or" and with commas, {name:shell} quotes a word of a command,
and {name:span} gives seconds as a duration.
"""

import re
import shlex
from collections.abc import Iterable

from roomfor.model.facts import Fact
from roomfor.views import words
from roomfor.views.why.phrases import kubernetes, kueue, ray, yarn

# One table for all, since a snapshot of Ray on Kubernetes has facts of both.
PHRASES = {
    "text": "{text}",
    "queue_closed": "its queue: {cause}",
    "one_bundle_per_node": "one bundle of {gang} per node",
    **kubernetes.PHRASES,
    **kueue.PHRASES,
    **ray.PHRASES,
    **yarn.PHRASES,
}
VALUE = re.compile(r"\{(\w+)(?::(\w+))?\}")
OPTIONAL_PART = re.compile(r"\[([^]]*)\]")


def say(fact: Fact) -> str:
    if fact.code not in PHRASES:  # from a file that another program wrote
        values = ", ".join(f"{name}: {_value(name, value, '')}" for name, value in fact.values.items())
        return f"{fact.code} ({values})" if values else fact.code

    def kept(part: re.Match[str]) -> str:
        return part[1] if all(name in fact.values for name, _ in VALUE.findall(part[1])) else ""

    phrase = OPTIONAL_PART.sub(kept, PHRASES[fact.code])
    return VALUE.sub(lambda found: _value(found[1], fact.values.get(found[1], ""), found[2]), phrase)


def say_all(facts: Iterable[Fact]) -> str:
    return words.listed(map(say, facts))


def _value(name: str, value: object, style: str | None) -> str:
    if isinstance(value, Fact):
        return say(value)
    if isinstance(value, tuple):
        parts = [_value(name, part, None) for part in value]
        return ", ".join(parts) if style == "all" else f" {style or 'and'} ".join(parts)
    if isinstance(value, int):
        return words.duration(value) if style == "span" else f"{value:,}"
    if style == "shell":
        return shlex.quote(str(value))
    return str(value).rstrip(".") if name == "said" else str(value)  # a quotation gets no second full stop
