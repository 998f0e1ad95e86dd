"""Fit a list of work onto a supply, every gang whole or not at all."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from roomfor.core.admission.order import turn
from roomfor.core.placement.gangs import parts_of
from roomfor.core.placement.loads import Placement, Tag, as_holds
from roomfor.core.plan.encoding import Claim, Encoding, Share
from roomfor.core.plan.limits import Allowance
from roomfor.core.plan.result import Effort
from roomfor.core.plan.solver.problem import Packing, Problem
from roomfor.core.plan.solver.search import pack
from roomfor.core.plan.supply import Supply, spans_nodes
from roomfor.model.work import Demand, Gang, Strategy, Work

_BISECTION_ROUNDS = 16


class Fitted(NamedTuple):
    placements: tuple[Placement, ...]
    placed: Counter[int]  # copies of each work
    spent: Allowance
    problem: Problem
    packing: Packing


class _Attempt(NamedTuple):
    claims: Sequence[Claim]
    encoding: Encoding
    packing: Packing
    shares: list[Share]
    whole: dict[int, int]  # the copies of each work that have all their parts
    broken: list[int]  # gangs that have further parts placed, the least complete first


def fit_work(supply: Supply, work: Mapping[int, Work], chosen: Iterable[int], effort: Effort) -> Fitted:
    """Place the `chosen` entries. `work` also has those that the supply holds already."""
    placed: Counter[int] = Counter()
    ordered = sorted(((index, work[index]) for index in chosen), key=lambda pair: (turn(pair[1]), pair[1].name))
    # Work that the solver cannot follow is placed directly, and leaves it only so many copies for each type.
    pinned: dict[int, dict[int, int]] = {}
    for index, each in ordered:
        if isinstance(each, Gang) and supply.only_fits_existing(each):
            placed[index], pinned[index] = supply.place_gang(index, each), {}
        elif isinstance(each, Demand) and spans_nodes(each):
            placed[index], pinned[index] = supply.place_spanning(index, each)
    claims = [claim for index, each in ordered for claim in _claims(supply, index, each, pinned.get(index))]
    gangs = {index for index, each in ordered if isinstance(each, Gang)}
    attempt = _with_whole_gangs(supply, claims, gangs, effort)
    while fallen_back := _fall_back(supply, work, attempt):
        attempt = _with_whole_gangs(supply, fallen_back, gangs, effort)
    placed.update(attempt.whole)
    problem, packing = attempt.encoding.problem, attempt.packing
    return Fitted(_placements(supply, work, attempt), placed, problem.spent(packing), problem, packing)


def _claims(supply: Supply, index: int, work: Work, pinned: Mapping[int, int] | None) -> list[Claim]:
    if pinned is not None:
        offers = np.arange(len(supply.cost) + np.count_nonzero(supply.room.counts))
        return [Claim(index, work.members[0][0], 1, count, offers == kind) for kind, count in pinned.items()]
    spread = isinstance(work, Gang) and work.strategy is Strategy.STRICT_SPREAD
    return [Claim(index, need, each, work.count, supply.allowed(work, need), spread) for need, each in parts_of(work)]


def _fall_back(supply: Supply, work: Mapping[int, Work], attempt: _Attempt) -> list[Claim]:
    """The claims anew, if some work used up the types of its first selector and a later one has others."""
    short = {
        claim.work: claim
        for claim in attempt.claims
        if len(claim.need.selectors) > 1 and not spans_nodes(work[claim.work])
        if attempt.whole[claim.work] < work[claim.work].count
    }
    spent = attempt.encoding.problem.spent(attempt.packing)
    launchable = np.array([spent.most(kind) > 0 for kind in range(len(supply.cost))] if short else [], bool)
    claims, further = list(attempt.claims), []
    for index, last in short.items():
        allowed = last.allowed.copy()
        allowed[: len(launchable)] |= supply.types_for(work[index], last.need, launchable)
        if (allowed != last.allowed).any():
            rest = min(work[index].count - attempt.whole[index], last.copies)
            claims = [each._replace(copies=each.copies - rest) if each is last else each for each in claims]
            further.append(last._replace(copies=rest, allowed=allowed))
    return claims + further if further else []


def _with_whole_gangs(supply: Supply, claims: Sequence[Claim], gangs: set[int], effort: Effort) -> _Attempt:
    """The solver knows nothing of gangs. Where it places part of one, bisect for how many of its copies to ask for."""
    attempt = _attempt(supply, claims, gangs, effort)
    if not attempt.broken:
        return attempt
    asked = {claim.work: claim.copies for claim in claims if claim.work in gangs}
    upper_bound, unbroken = dict(asked), []
    for _ in range(_BISECTION_ROUNDS):
        if attempt.broken:
            # Only the worse half asks for less, since the room that it gives up may be enough for the other.
            for gang in attempt.broken[: -(-len(attempt.broken) // 2)]:
                upper_bound[gang] = asked[gang] - 1
                asked[gang] = (attempt.whole[gang] + asked[gang]) // 2
        else:
            unbroken.append(attempt)
            growing = [gang for gang in asked if attempt.whole[gang] == asked[gang] < upper_bound[gang]]
            if not growing:
                break
            asked |= {gang: (asked[gang] + upper_bound[gang] + 1) // 2 for gang in growing}
        attempt = _attempt(supply, _asking(claims, asked), gangs, "fast")
    while attempt.broken:  # out of rounds: ask only for what was whole
        attempt = _attempt(supply, _asking(claims, {gang: attempt.whole[gang] for gang in asked}), gangs, "fast")
    quick = min([*unbroken, attempt], key=_score)
    if effort == "fast":
        return quick
    thorough = _attempt(supply, _asking(claims, {gang: quick.whole[gang] for gang in asked}), gangs, effort)
    return quick if thorough.broken else min(quick, thorough, key=_score)


def _asking(claims: Sequence[Claim], copies: Mapping[int, int]) -> list[Claim]:
    return [claim._replace(copies=copies.get(claim.work, claim.copies)) for claim in claims]


def _score(attempt: _Attempt) -> tuple[int, int, float]:
    problem = attempt.encoding.problem
    served = sum(copies > 0 for copies in attempt.whole.values())
    return -served, -int(problem.placed(attempt.packing).sum()), problem.score(attempt.packing).cost


def _attempt(supply: Supply, claims: Sequence[Claim], gangs: set[int], effort: Effort) -> _Attempt:
    encoding = Encoding(supply, claims)
    packing = pack(encoding.problem, effort) if len(encoding.problem.wanted) else []
    shares = encoding.shares(packing)
    got = [0] * len(claims)
    for share in shares:
        for index, count in share.claims:
            got[index] += count * share.nodes
    whole: dict[int, int] = {}
    for claim, count in zip(claims, got, strict=True):
        if claim.work in gangs:
            whole[claim.work] = min(whole.get(claim.work, claim.copies), count // claim.each)
        else:
            whole[claim.work] = whole.get(claim.work, 0) + count
    completeness: dict[int, float] = {}  # of the broken gangs
    for claim, count in zip(claims, got, strict=True):
        if claim.work in gangs and count:
            has_stray_parts = count > whole[claim.work] * claim.each
            # A spread's bundles may share a node as often as it has copies, so fewer copies may be too close together.
            may_be_crowded = claim.spread and whole[claim.work] < claim.copies
            if has_stray_parts or may_be_crowded:
                completeness[claim.work] = count / (claim.each * claim.copies)
    return _Attempt(claims, encoding, packing, shares, whole, sorted(completeness, key=completeness.__getitem__))


def _placements(supply: Supply, work: Mapping[int, Work], attempt: _Attempt) -> tuple[Placement, ...]:
    """What the solver packed, together with what was on the supply's nodes before."""
    placements, origin, untouched = [], supply.room.origin.tolist(), supply.room.counts.tolist()
    tags = [(claim.work, None if _is_one_part(work[claim.work]) else claim.need.resources) for claim in attempt.claims]
    for offer, nodes, claims in attempt.shares:
        tagged: list[tuple[Tag, int]] = [(tags[index], count) for index, count in claims]
        if offer < len(supply.cost):
            entry = supply.first_type + offer
        else:
            row = attempt.encoding.row(offer)
            untouched[row] -= nodes
            entry, tagged = origin[row], supply.placed_directly(row) + tagged
        placements.append(supply.placement(entry, nodes, as_holds(tagged, work)))
    for row, nodes in enumerate(untouched):
        if nodes and supply.room.holds(row):
            placements.append(supply.placement(origin[row], nodes, as_holds(supply.placed_directly(row), work)))
    return tuple(placements)


def _is_one_part(work: Work) -> bool:
    return isinstance(work, Gang) and work.strategy is Strategy.STRICT_PACK
