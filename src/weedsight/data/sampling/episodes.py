"""This module samples N-way, K-shot episodes whose support and query sets share no patch."""

import logging
from collections.abc import Sequence

import numpy as np

from weedsight.data.sampling.settings import EpisodeSettings
from weedsight.errors import DataError

log = logging.getLogger(__name__)
Shots = list[tuple[int, int]]
"""Each shot is a patch's index and the class that it was drawn for."""


class Episodes:
    """This sampler draws episodes. `holds` says which patch has which class. A class with too few gets fewer shots."""

    def __init__(self, holds: np.ndarray, names: Sequence[str], settings: EpisodeSettings) -> None:
        self.holds, self.settings, counts = holds, settings, holds.sum(0)
        self.classes = np.flatnonzero(counts >= 2)
        listed = ", ".join(f"{name}: {count}" for name, count in zip(names, counts, strict=True))
        if not len(self.classes):
            need = "An episode needs a class that is in two training patches or more"
            raise DataError(f"{need}, but they hold {listed}.")
        if (counts < (full := settings.support + settings.query)).any():
            message = "A full episode takes %d patches of a class, and a smaller one two. The training patches hold %s."
            log.info(message, full, listed)

    def draw(self, rng: np.random.Generator) -> tuple[Shots, Shots]:
        """Draw the support and query sets. The rarest class goes first, and none exceeds its share of what is left."""
        ways = rng.permutation(self.classes)[: self.settings.ways]
        full, free = self.settings.support + self.settings.query, np.ones(len(self.holds), bool)
        support: Shots = []
        query: Shots = []
        for position, way in enumerate(sorted(ways, key=lambda way: self.holds[:, way].sum())):
            share = max((free & self.holds[:, ways].any(1)).sum() // (len(ways) - position), 2)
            patches = rng.permutation(np.flatnonzero(free & self.holds[:, way]))[: min(full, share)].tolist()
            if len(patches) >= 2:
                free[patches] = False
                cut = np.clip(round(len(patches) * self.settings.support / full), 1, len(patches) - 1)
                support += [(patch, way) for patch in patches[:cut]]
                query += [(patch, way) for patch in patches[cut:]]
        return support, query

    def of_every_class(self, rng: np.random.Generator) -> Shots:
        """Draw the support set from which the model adapts to all the classes, even those with one patch."""
        drawn = (rng.permutation(np.flatnonzero(patches))[: self.settings.support] for patches in self.holds.T)
        return [(patch, way) for way, patches in enumerate(drawn) for patch in patches.tolist()]
