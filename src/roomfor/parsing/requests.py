"""Work that a user describes in words, on the command line or in a form."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from roomfor.errors import InputError
from roomfor.model.constraints import Selector, Term, Toleration
from roomfor.model.gpu_models import GPU_MODEL
from roomfor.model.ray import WaitingTask
from roomfor.model.record import MAX_COUNT
from roomfor.model.resources import ACCELERATOR_TYPE, CPU, GPU, LEAST_LIKELY_MEMORY, MEMORY, Resources
from roomfor.model.work import Demand, Gang, Strategy, Work, check_request
from roomfor.parsing.slurm_terms import SlurmTerms

MAX_BUNDLES = 10_000
_NAME = "this request"
_REPEATED = re.compile(r"(?:\s*([0-9]{1,9})\s*[*×])?(.*)", re.DOTALL)
_BETWEEN_PAIRS = re.compile(r"(?<![,\s])[,\s]++(?=[^,\s=()]++\s*+!?=)")  # each run of spaces is read once


def parse_request(
    resources: Sequence[str],
    count: int = 1,
    selectors: Sequence[str] = (),
    bundles: Sequence[str] = (),
    strategy: str | None = None,
    tolerations: Sequence[str] = (),
    terms: SlurmTerms | None = None,
) -> Work:
    job = terms.as_job() if terms else None
    try:
        if bool(resources) == bool(bundles):
            raise ValueError("Say what is needed, either as resources (CPU=4 GPU=1 memory=16Gi) or as bundles")
        if not 1 <= count <= MAX_COUNT:
            raise ValueError(f"The count is {count}, but must be from 1 to {MAX_COUNT:,}")
        selector = Selector(_term(key, value) for key, value in _pairs(selectors, "zone=a"))
        tolerated = tuple(map(_toleration, tolerations))
        if not (bundles or strategy):
            demand = Demand(_NAME, _resources(resources), count, selector, tolerations=tolerated, slurm=job)
            names_cpu = any(name.upper() == CPU for name, _ in _pairs(resources, ""))
            return replace(demand, ray=WaitingTask(default_cpu=not names_cpu))
        if not bundles:
            bundles, count = [f"{count}*{' '.join(resources)}"], 1
        if (name := (strategy or "PACK").upper()) not in Strategy.__members__:
            raise ValueError(f"The strategy '{strategy}' is none of {', '.join(Strategy)}")
        return Gang(_NAME, _bundles(bundles), Strategy(name), count, selector, tolerations=tolerated, slurm=job)
    except ValueError as error:
        raise InputError(f"{str(error).rstrip('.')}.") from error


def _pairs(written: Sequence[str], example: str) -> list[tuple[str, str]]:
    pairs = []
    for pair in (pair for text in written for pair in _BETWEEN_PAIRS.split(text.strip().rstrip(","))):
        key, equals, value = pair.partition("=")
        if not (equals and key.strip()):
            raise ValueError(f"'{pair}' is not a pair such as {example}")
        pairs.append((key.strip(), value.strip()))
    return pairs


def _term(key: str, value: str) -> Term:
    return Term.parse(key[:-1].strip(), f"!{value}") if key.endswith("!") else Term.parse(key, value.removeprefix("="))


def _resources(written: Sequence[str]) -> Resources:
    amounts: dict[str, str] = {}
    for name, amount in _pairs(written, "CPU=4 or memory=16Gi"):
        if f"{name}:" == ACCELERATOR_TYPE and amount:  # as Ray turns the option of this name into a resource
            name, amount = ACCELERATOR_TYPE + amount, "0.001"
        if (
            name.upper() == GPU and (":" in amount or amount[:1].isalpha()) and amount.lower() not in ("nan", "inf")
        ):  # GPU=h100:4
            model, colon, number = amount.rpartition(":")
            name, amount = (GPU_MODEL + model, number) if colon else (GPU_MODEL + amount, "1")
        if name in amounts:
            raise ValueError(f"{name} is given twice")
        amounts[name] = amount
    if not (resources := Resources.parse(amounts)):
        raise ValueError("Ask for more than zero of something")
    if 0 < resources.of(MEMORY) < LEAST_LIKELY_MEMORY and (number := amounts.get(MEMORY, ""))[-1:].isdigit():
        raise ValueError(f"memory={number} would be so many bytes. Give a unit, as in memory={number}Gi or {number}Mi")
    check_request(resources, "It")
    return resources


def _bundles(written: Sequence[str]) -> tuple[Resources, ...]:
    repeats = [(int(match[1] or 1), match[2]) for text in written if (match := _REPEATED.fullmatch(text))]
    if sum(times for times, _ in repeats) > MAX_BUNDLES:
        raise ValueError(f"A gang may have at most {MAX_BUNDLES:,} bundles")
    return tuple(bundle for times, text in repeats for bundle in [_resources([text])] * times)


def _toleration(written: str) -> Toleration:
    pair, _, effect = written.partition(":")
    key, equals, value = pair.partition("=")
    return Toleration(key or None, value if equals else None, effect or None)
