"""The room that domain rules leave, as work is placed on trial."""

from typing import Self

import numpy as np

from roomfor.core.placement.node_table import Ints, NodeTable
from roomfor.model.constraints import DomainRule
from roomfor.model.record import MAX_COUNT


class Domains:
    """Room is kept per label value, or for a rule without a label per row of the `Room`."""

    def __init__(self, table: NodeTable, empty: bool) -> None:
        self._table, self._empty = table, empty
        self._left: dict[DomainRule, Ints] = {}
        self._listed: dict[DomainRule, Ints] = {}  # 1 for the domains that a spread levels over
        self._positions: dict[str | None, dict[str | None, int]] = {}  # for each label, of each of its domains

    def fork(self) -> Self:
        fork = type(self)(self._table, self._empty)
        fork._left = {rule: left.copy() for rule, left in self._left.items()}
        fork._listed, fork._positions = dict(self._listed), self._positions
        return fork

    def room(self, rule: DomainRule, origin: Ints) -> Ints:
        """For each row, how many more copies its domain may take."""
        if rule not in self._left:
            self._open(rule, origin)
        left = np.maximum(self._left[rule], 0)
        return left if rule.label is None else left[self._table.label(rule.label)[1][origin]]

    def clip(self, rule: DomainRule, entries: Ints, shares: Ints) -> Ints:
        """Cut what each row would take, in order, so that no domain gets more than its room."""
        if rule.gathers:
            first = int(shares.astype(bool).argmax())
            places = np.arange(len(entries)) if rule.label is None else self._table.label(rule.label)[1][entries]
            shares = shares * (places == places[first])
        if rule.label is None:
            return shares
        domains = self._table.label(rule.label)[1][entries]
        order = np.argsort(domains, kind="stable")
        before = shares[order].cumsum() - shares[order]
        before -= before[np.searchsorted(domains[order], domains[order])]
        clipped = np.empty_like(shares)
        clipped[order] = np.clip(self._left[rule][domains[order]] - before, 0, shares[order])
        return clipped

    def use(self, rule: DomainRule, origin: Ints, rows: Ints, each: Ints, nodes: Ints) -> None:
        left, listed = self._left[rule], self._listed[rule] > 0
        most_before = left[listed].max(initial=0)
        domains = rows if rule.label is None else self._table.label(rule.label)[1][origin[rows]]
        np.subtract.at(left, domains, each if rule.label is None else each * nodes)
        if rule.gathers:
            left[~np.isin(np.arange(len(left)), domains)] = 0
        if rule.levels:
            left[listed] += most_before - left[listed].max(initial=0)

    def split(self, row: int) -> None:
        for columns in (self._left, self._listed):
            for rule, column in columns.items():
                if rule.label is None:
                    columns[rule] = np.append(column, column[row])

    def _open(self, rule: DomainRule, origin: Ints) -> None:
        positions = self._positions_by(rule.label)
        left = np.full(len(self._table.nodes) if rule.label is None else len(positions), rule.default, np.int64)
        listed = np.zeros(len(left), np.int64)
        present = {positions[domain]: room for domain, room in rule.room if domain in positions}
        listed[list(present)] = 1
        vacated = MAX_COUNT if rule.levels else max(rule.default, 1)
        left[list(present)] = vacated if self._empty and not rule.lasting else list(present.values())
        if rule.unlabelled is not None and None in positions:
            left[positions[None]] = rule.unlabelled
        self._left[rule], self._listed[rule] = (left[origin], listed[origin]) if rule.label is None else (left, listed)

    def _positions_by(self, label: str | None) -> dict[str | None, int]:
        if label not in self._positions:
            domains = [node.name for node in self._table.nodes] if label is None else self._table.label(label)[0]
            self._positions[label] = {domain: position for position, domain in enumerate(domains)}
        return self._positions[label]
