"""Training, validation and test sets that share no ground."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import coo_array, csr_array
from scipy.sparse.csgraph import connected_components

from weedsight.data.sampling.overlaps import Ground, landmarks_of
from weedsight.data.sampling.settings import SplitSettings
from weedsight.data.sources.manifest import Manifest
from weedsight.errors import DataError

NAMES = ("train", "val", "test")
TRAIN, VAL, TEST = range(3)
_DRAWS = 400


def split(manifest: Manifest, settings: SplitSettings, seed: int, learned: Sequence[str] = ()) -> Manifest:
    """Keep the user's split where it holds, complete it by group, and leave out every image that leaks.

    `learned` are the digests of images that a base model knows. They, and model-labelled images, are held out
    as little as can be.
    """
    table, counts = manifest.table, manifest.stack("counts")
    ground = Ground(table, landmarks_of(manifest))
    grouped = [(rows[0], row) for rows in table.groupby("group").indices.values() for row in rows[1:]]
    families = connected_components(_graph(grouped, len(table)), directed=False)[1]
    overlaps = _graph(list(ground.pairs), len(table))
    sides = np.array([NAMES.index(name) if name in NAMES else TRAIN for name in table["split"]])

    notes, lost = [], _leaking(sides, overlaps, families)
    learning, movable = sides != TEST, ~table["separate"].to_numpy(bool)
    if lost[learning].sum() > settings.most_lost * learning.sum() and sides[movable].any():
        notes.append(
            f"The given split leaks: {lost[learning].sum()} of its {learning.sum()} images to learn from share ground "
            "or a group with held-out ones. "
            "It was split again by block, so the scores are not those of the given split."
        )
        sides[movable] = TRAIN
    elif lost.any():
        notes.append(f"{lost.sum()} images of the given split share ground or a group with held-out ones: left out.")

    # Where neighbours overlap, few large blocks have the shortest borders to lose.
    blocks = ground.blocks(max(len(table) // (7 if overlaps.nnz > 2 * len(table) else 20), 1))
    adjoining = [
        (block[0], row) for block in blocks for row in block[1:] if not isinstance(table["group"].iat[row], str)
    ]
    groups = connected_components(_graph(grouped + adjoining, len(table)), directed=False)[1]
    wanted = {side: share for side, share in ((TEST, settings.test), (VAL, settings.val)) if side not in sides}
    if wanted:
        known = (table["digest"].isin(learned) | manifest.by_model).to_numpy()
        sides = _complete(sides, wanted, groups, counts, known, overlaps, families, np.random.default_rng(seed))

    lost = _leaking(sides, overlaps, families)
    left_out = {}
    for index in np.flatnonzero(lost):
        near = (overlaps[[index]].toarray()[0] > 0) | (families == families[index])
        other = np.flatnonzero(near & (sides > sides[index]))[0]
        left_out[table["name"].iat[index]] = (
            f"shares ground or a group with {table['name'].iat[other]} ({NAMES[sides[other]]})"
        )
    result = replace(manifest, table=table.assign(split=np.take(NAMES, sides))).where(~lost)
    if empty := set(NAMES) - set(result.table["split"]):
        raise DataError(
            f"{len(table)} labelled images in {len(set(groups))} groups that share no ground are too few to split: "
            f"nothing is left for {' and '.join(sorted(empty))}. Label at least three separate places."
        )
    spoilt = sorted(set(table["digest"][lost]) - set(result.table["digest"]))
    return replace(result, about=result.about.model_copy(update={"leaking": spoilt})).noting(*notes, left_out=left_out)


def _graph(pairs: list[tuple[int, int]], count: int) -> csr_array:
    ends = np.array(pairs, int).reshape(-1, 2).T
    graph = coo_array((np.ones(len(pairs)), ends), (count, count))
    return (graph + graph.T).tocsr()


def _leaking(sides: np.ndarray, overlaps: csr_array, families: np.ndarray) -> np.ndarray:
    """The images that share ground or a group with a set that is held out from theirs."""
    lost = np.zeros(len(sides), bool)
    for side in (TEST, VAL):
        held = (sides == side) & ~lost
        lost |= (sides < side) & ((overlaps @ held > 0) | np.isin(families, families[held]))
    return lost


def _complete(
    given: np.ndarray,
    wanted: dict[int, float],
    groups: np.ndarray,
    counts: np.ndarray,
    known: np.ndarray,
    overlaps: csr_array,
    families: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Of many random draws of whole groups, the one that shares out every class best and loses least to overlaps."""
    free = (given == TRAIN) & ~_leaking(given, overlaps, families)
    sizes = np.bincount(groups[free], minlength=groups.max() + 1)
    amounts = np.c_[np.ones(len(counts)), counts[:, counts[free].any(0)]]
    amounts /= amounts[free].sum(0).clip(min=1)
    goals = {TRAIN: 1 - sum(wanted.values()), **wanted}

    def draw() -> np.ndarray:
        order, side_of = rng.permutation(np.flatnonzero(sizes)), np.full(len(sizes), TRAIN)
        for side, share in wanted.items():
            take = np.abs(sizes[order].cumsum() - share * free.sum()).argmin() + 1 if len(order) else 0
            side_of[order[:take]], order = side, order[take:]
        return np.where(free, side_of[groups], given)

    def cost(sides: np.ndarray) -> float:
        kept = free & ~_leaking(sides, overlaps, families)
        total = 1 - amounts[kept, 0].sum() + 3 * (amounts[:, 0] * sides) @ (known & kept)
        for side, goal in goals.items():
            got = amounts[kept & (sides == side)].sum(0)
            total += np.abs(got - goal).mean() + (got == 0).sum() * (3 if side == TRAIN else 1) + 100 * (got[0] == 0)
        return float(total)

    return min((draw() for _ in range(_DRAWS)), key=cost)
