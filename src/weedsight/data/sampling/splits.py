"""This module splits images into training, validation and test sets that share no ground."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import scipy

from weedsight.data.sampling.keypoints import cached_keypoints
from weedsight.data.sampling.overlaps import ImageLayout
from weedsight.data.sampling.settings import SplitSettings
from weedsight.data.sources.manifest import Manifest
from weedsight.errors import DataError

NAMES = ("train", "val", "test")
TRAIN, VAL, TEST = range(3)
_DRAWS = 400
FEWEST_TO_COMPARE = 5
"""Resampling fewer images, or groups, than these says nothing."""


def split(manifest: Manifest, settings: SplitSettings, seed: int, learned: Sequence[str] = ()) -> Manifest:
    """Keep the user's split where it holds, complete it by group, and leave out every image that leaks.

    `learned` are the digests of images that a base model was trained on. They, and model-labelled images, are kept
    out of the validation and test sets as far as possible.
    """
    table, counts = manifest.table, manifest.stack("counts")
    ground = ImageLayout(table, cached_keypoints(manifest))
    grouped = [(rows[0], row) for rows in table.groupby("group").indices.values() for row in rows[1:]]
    user_groups = scipy.sparse.csgraph.connected_components(_graph(grouped, len(table)), directed=False)[1]
    overlaps = _graph(list(ground.pairs), len(table))
    splits = np.array([NAMES.index(name) if name in NAMES else TRAIN for name in table["split"]])

    notes, movable = [], ~table["separate"].to_numpy(bool)
    if movable.any() and (first := splits[movable].min()) != TRAIN:
        notes.append(f"By their names, no images are for training. Those for `{NAMES[first]}` were split instead.")
        splits[movable & (splits == first)] = TRAIN
    learning, leaks = splits != TEST, _leaking(splits, overlaps, user_groups)
    if leaks[learning].sum() > settings.most_lost * learning.sum() and splits[movable].any():
        affected = f"{leaks[learning].sum()} of its {learning.sum()} images to learn from"
        remedy = "It was split again by block, so the scores are not those of the given split."
        notes.append(f"The given split leaks: {affected} share ground or a group with held-out ones. {remedy}")
        splits[movable] = TRAIN
    elif leaks.any():
        notes.append(f"{leaks.sum()} images of the given split share ground or a group with held-out ones: left out.")

    # Where neighbours overlap, few large blocks have the shortest borders to lose.
    blocks = ground.blocks(max(len(table) // (7 if overlaps.nnz > 2 * len(table) else 20), 1))
    has_group = [isinstance(group, str) for group in table["group"]]
    adjoining = [(block[0], row) for block in blocks for row in block[1:] if not has_group[row]]
    groups = scipy.sparse.csgraph.connected_components(_graph(grouped + adjoining, len(table)), directed=False)[1]
    # `promote` needs a few test images, which a small source gives where it can spare them.
    enough = FEWEST_TO_COMPARE if len(table) >= 3 * FEWEST_TO_COMPARE else 0
    shares = (TEST, max(settings.test, enough / len(table))), (VAL, settings.val)
    if wanted := {part: share for part, share in shares if part not in splits}:
        known = (table["digest"].isin(learned) | manifest.by_model).to_numpy()
        rng = np.random.default_rng(seed)
        splits = _complete_split(splits, wanted, groups, counts, known, overlaps, user_groups, enough, rng)

    leaks = _leaking(splits, overlaps, user_groups)
    left_out = {}
    for index in np.flatnonzero(leaks):
        near = (overlaps[[index]].toarray()[0] > 0) | (user_groups == user_groups[index])
        other = np.flatnonzero(near & (splits > splits[index]))[0]
        cause = f"shares ground or a group with {table['name'].iat[other]} ({NAMES[splits[other]]})"
        left_out[table["name"].iat[index]] = cause
    result = replace(manifest, table=table.assign(split=np.take(NAMES, splits))).where(~leaks)
    if empty := set(NAMES) - set(result.table["split"]):
        cause = f"{len(table)} labelled images in {len(set(groups))} groups that share no ground are too few to split"
        remedy = "Label at least three separate places."
        raise DataError(f"{cause}: nothing is left for {' and '.join(sorted(empty))}. {remedy}")
    leaked = sorted(set(table["digest"][leaks]) - set(result.table["digest"]))
    return replace(result, about=result.about.model_copy(update={"leaking": leaked})).noting(*notes, left_out=left_out)


def _graph(pairs: list[tuple[int, int]], count: int) -> scipy.sparse.csr_array:
    ends = np.array(pairs, int).reshape(-1, 2).T
    graph = scipy.sparse.coo_array((np.ones(len(pairs)), ends), (count, count))
    return (graph + graph.T).tocsr()


def _leaking(splits: np.ndarray, overlaps: scipy.sparse.csr_array, user_groups: np.ndarray) -> np.ndarray:
    """Return a mask of the images that share ground or a group with a set that is held out from theirs."""
    leaks = np.zeros(len(splits), bool)
    for part in (TEST, VAL):
        held_out = (splits == part) & ~leaks
        leaks |= (splits < part) & ((overlaps @ held_out > 0) | np.isin(user_groups, user_groups[held_out]))
    return leaks


def _complete_split(
    given: np.ndarray,
    wanted: dict[int, float],
    groups: np.ndarray,
    counts: np.ndarray,
    known: np.ndarray,
    overlaps: scipy.sparse.csr_array,
    user_groups: np.ndarray,
    enough: int,
    rng: np.random.Generator,
) -> np.ndarray:
    """Draw many random splits of whole groups. Return the one that best balances classes and loses least to leaks."""
    free = (given == TRAIN) & ~_leaking(given, overlaps, user_groups)
    sizes = np.bincount(groups[free], minlength=groups.max() + 1)
    amounts = np.c_[np.ones(len(counts)), counts[:, counts[free].any(0)]]
    amounts /= amounts[free].sum(0).clip(min=1)
    goals = {TRAIN: 1 - sum(wanted.values()), **wanted}

    def draw() -> np.ndarray:
        order, split_of = rng.permutation(np.flatnonzero(sizes)), np.full(len(sizes), TRAIN)
        for part, share in wanted.items():
            take = np.abs(sizes[order].cumsum() - share * free.sum()).argmin() + 1 if len(order) else 0
            split_of[order[:take]], order = part, order[take:]
        return np.where(free, split_of[groups], given)

    def cost(splits: np.ndarray) -> float:
        kept = free & ~_leaking(splits, overlaps, user_groups)
        total = 1 - amounts[kept, 0].sum() + 3 * (amounts[:, 0] * splits) @ (known & kept)
        total += 0.5 * (TEST in wanted and (kept & (splits == TEST)).sum() < enough)
        for part, goal in goals.items():
            got = amounts[kept & (splits == part)].sum(0)
            total += np.abs(got - goal).mean() + (got == 0).sum() * (3 if part == TRAIN else 1) + 100 * (got[0] == 0)
        return float(total)

    return min((draw() for _ in range(_DRAWS)), key=cost)
