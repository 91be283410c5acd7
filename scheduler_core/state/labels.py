"""Node labels as columns: topology domains, and the nodes that a selector picks."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from scheduler_core.model.node import Node
from scheduler_core.model.selectors import NodeSelector, NodeSelectorTerm, Requirement, Selector
from scheduler_core.state.arrays import Ints, Mask, frozen, has_any, rows_of
from scheduler_core.state.datastructures import LRUCache

NAME_FIELD = "metadata.name"


class Topology:
    """The nodes grouped by one label's value. Nodes without the label share the last code."""

    def __init__(self, values: Sequence[str | None]) -> None:
        self.domains = sorted({value for value in values if value is not None})
        self.code_of = {domain: code for code, domain in enumerate(self.domains)}
        absent = len(self.domains)
        codes = [absent if value is None else self.code_of[value] for value in values]
        self.codes: Ints = frozen(np.array(codes, dtype=np.intp))
        self.labelled: Mask = frozen(self.codes != absent)
        self.everywhere = absent not in codes
        """Whether every node has the label."""
        self._one_node_each = absent == len(values)

    @cached_property
    def members(self) -> dict[str, list[int]]:
        """The rows of each domain."""
        members: dict[str, list[int]] = {domain: [] for domain in self.domains}
        for row in rows_of(self.labelled):
            members[self.domains[self.codes[row]]].append(row)
        return members

    def domain(self, row: int) -> str | None:
        return self.domains[self.codes[row]] if self.labelled[row] else None

    def totals(self, per_node: Ints | Mask) -> Ints:
        """The sum in each domain, and last the sum over the nodes without the label."""
        sums = np.bincount(self.codes, weights=per_node, minlength=len(self.domains) + 1)
        return sums.astype(np.int64)

    def spanned(self, nodes: Mask) -> Mask:
        """For each domain code, whether the domain has any of these nodes."""
        if not has_any(~nodes):
            return self._has_nodes.copy()
        found = np.zeros(len(self.domains) + 1, dtype=bool)
        found[self.codes[nodes]] = True
        return found

    @cached_property
    def _has_nodes(self) -> Mask:
        return np.bincount(self.codes, minlength=len(self.domains) + 1) > 0

    def share(self, per_node: Ints) -> Ints:
        """For each node, the sum over its domain; 0 if it has none."""
        if self._one_node_each:
            return per_node
        totals = self.totals(per_node)
        totals[-1] = 0
        return totals[self.codes]

    def satisfying(self, requirement: Requirement) -> Mask:
        if requirement.operator in ("Gt", "Lt"):
            accepted = np.array([*map(requirement.accepts, self.domains), False])
        else:
            # Only the listed values and the absent label can differ from the rest.
            accepted = np.full(len(self.domains) + 1, requirement.operator in ("NotIn", "Exists"))
            for value in requirement.values:
                if value in self.code_of:
                    accepted[self.code_of[value]] = requirement.accepts(value)
            accepted[-1] = requirement.accepts(None)
        return accepted[self.codes]


class LabelColumns:
    """An index of a fixed list of nodes by label. Topologies and selector results are cached."""

    def __init__(self, nodes: Sequence[Node]) -> None:
        self._names = [node.name for node in nodes]
        self._labels = [node.metadata.labels for node in nodes]
        self._topologies = LRUCache(256)
        self._masks = LRUCache(8192)

    def topology(self, key: str) -> Topology:
        return self._topologies.get(key, lambda: Topology([own.get(key) for own in self._labels]))

    def matching(self, selector: Selector) -> Mask:
        def compute() -> Mask:
            mask = np.ones(len(self._names), dtype=bool)
            for requirement in selector:
                mask &= self.topology(requirement.key).satisfying(requirement)
            return frozen(mask)

        return self._masks.get(selector, compute)

    def rows_matching(self, selector: Selector) -> list[int]:
        """`matching`, as rows. Thousands of local PVs each name one node and need no mask."""
        if len(selector) == 1 and selector[0].operator == "In" and len(selector[0].values) == 1:
            return self.topology(selector[0].key).members.get(selector[0].values[0], [])
        return rows_of(self.matching(selector))

    def matching_term(self, term: NodeSelectorTerm, *, labels_only: bool = False) -> Mask:
        """The nodes that match a term. An empty or unparsable term matches none."""

        def compute() -> Mask:
            if term.parse_error or not (term.match_expressions or term.match_fields):
                return frozen(np.zeros(len(self._names), dtype=bool))
            mask = self.matching(term.match_expressions)
            for field in () if labels_only else term.match_fields:
                mask = mask & self._field(field.key).satisfying(field)
            return frozen(mask)

        return self._masks.get((term, labels_only), compute)

    def matching_any(self, selector: NodeSelector, *, labels_only: bool = False) -> Mask:
        def compute() -> Mask:
            mask = np.zeros(len(self._names), dtype=bool)
            for term in selector.node_selector_terms:
                mask |= self.matching_term(term, labels_only=labels_only)
            return frozen(mask)

        return self._masks.get((selector, labels_only), compute)

    def _field(self, key: str) -> Topology:
        values = self._names if key == NAME_FIELD else [""] * len(self._names)
        return self._topologies.get(("field", key == NAME_FIELD), lambda: Topology(values))
