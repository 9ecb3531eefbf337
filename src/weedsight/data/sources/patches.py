"""Large training images cut into patches that do not overlap, and a few of those chosen."""

from dataclasses import replace
from functools import partial
from itertools import pairwise, product

import numpy as np
import pandas as pd

from weedsight.data.labels.annotation import Annotation
from weedsight.data.sources.cache import Decoded, cached
from weedsight.data.sources.manifest import Manifest


def cut_patches(images: Manifest, shape: tuple[int, int]) -> Manifest:
    """A patch has at least the height and width of `shape`, where its image does. Held-out images stay whole."""
    rows = []
    for index, image in enumerate(images.table.to_dict("records")):
        cuts = (
            np.linspace(0, image[side], max(image[side] // least, 1) + 1, dtype=int)
            for side, least in zip(("height", "width"), shape, strict=True)
        )
        windows = list(product(*([slice(*span) for span in pairwise(edges.tolist())] for edges in cuts)))
        if image["split"] != "train" or len(windows) == 1:
            rows.append(image)
            continue
        for number, window in enumerate(windows, 1):
            decode = partial(_patch, images, index, window)
            row = cached(images.cache, (image["entry"], window), images.about.classes, decode)
            own = {key: row[key] for key in ("entry", "width", "height", "counts", "has_plants", "has_unseen")}
            rows.append(image | own | {"name": f"{image['name']} #{number}"})
    return replace(images, table=pd.DataFrame(rows))


def _patch(images: Manifest, index: int, window: tuple[slice, ...]) -> Decoded:
    pixels, labels = (np.array(array[window]) for array in images[index])
    return Decoded(pixels, images.about.bands, Annotation((labels.shape[1], len(labels)), labels))


def fewer(images: Manifest, count: int, seed: int) -> Manifest:
    """With at most `count` training patches, the classes taking turns. A smaller choice lies within a larger one."""
    rng, holds = np.random.default_rng(seed), images.stack("counts")[:, 1:] > 0
    training = (images.table["split"] == "train").to_numpy()
    order = rng.permutation(np.flatnonzero(training))
    turn = np.where(holds[order], holds[order].cumsum(0), len(order)).min(1)
    return images.where(~training | np.isin(np.arange(len(images)), order[np.argsort(turn, kind="stable")[:count]]))
