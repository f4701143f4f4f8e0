"""Give each group of a split its part, so that every label, and the whole, comes near the asked shares."""

from collections import Counter
from typing import Any

import numpy as np


class Allotment:
    """`parts` has each group's part, and `counts` each label's entries in each part."""

    def __init__(self, groups: list[list[Any]], shares: np.ndarray) -> None:
        """Each group is its entries' labels. Earlier groups choose first."""
        self._groups = [sorted(Counter(labels).items(), key=repr) for labels in groups]
        self._sizes = list(map(len, groups))
        self._shares = shares
        totals = Counter(label for labels in groups for label in labels)
        self._targets = {label: shares * total for label, total in totals.items()}
        self._excess = -shares * totals.total()  # of each part, over its share of all entries
        self.counts = {label: np.zeros(len(shares), np.int64) for label in totals}
        self.parts = [0] * len(groups)
        for group in range(len(groups)):
            self._place(group, int(np.argmin(self._costs(group))))
        while self._even_out():
            pass

    def _costs(self, group: int) -> np.ndarray:
        """By how much the group would raise each part's squared miss of its share of the group's labels."""
        own = self._groups[group]
        raises = sum(count * (2 * (self.counts[label] - self._targets[label]) + count) for label, count in own)
        return np.asarray(raises / self._shares)

    def _even_out(self) -> bool:
        """Small labels all round the same way. Move the groups that mind least from the fullest part to the emptiest.

        Says whether any moved. Each label gives up one group at a time, since its costs then change.
        """
        giver = int(np.argmax(self._excess))
        taker = int(np.argmin(self._excess))

        def helps(group: int) -> bool:
            return bool(self._sizes[group] < self._excess[giver] - self._excess[taker] - 1e-9)

        def cost_of_moving(group: int) -> float:
            self._count(group, -1)
            costs = self._costs(group)
            self._count(group, 1)
            return round(float(costs[taker] - costs[giver]), 6)

        movable = [group for group, part in enumerate(self.parts) if part == giver and helps(group)]
        touched: set[Any] = set()
        for group in sorted(movable, key=cost_of_moving):
            labels = [label for label, _ in self._groups[group]]
            if helps(group) and touched.isdisjoint(labels):
                touched.update(labels)
                self._count(group, -1)
                self._place(group, taker)
        return bool(touched)

    def _place(self, group: int, part: int) -> None:
        self.parts[group] = part
        self._count(group, 1)

    def _count(self, group: int, sign: int) -> None:
        part = self.parts[group]
        self._excess[part] += sign * self._sizes[group]
        for label, count in self._groups[group]:
            self.counts[label][part] += sign * count
