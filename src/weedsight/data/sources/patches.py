"""This module cuts large training images into patches that do not overlap, and chooses a subset of them."""

from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd

from weedsight.data.imagery.photos import even_spans
from weedsight.data.labels.annotation import Annotation
from weedsight.data.sources.cache import Decoded, cached
from weedsight.data.sources.manifest import Manifest


def cut_patches(images: Manifest, shape: tuple[int, int]) -> Manifest:
    """Cut training images into patches of at least `shape`, where the image allows. Held-out images stay whole."""
    rows = []
    for index, image in enumerate(images.table.to_dict("records")):
        windows = list(product(even_spans(image["height"], shape[0]), even_spans(image["width"], shape[1])))
        if image["split"] != "train" or len(windows) == 1:
            rows.append(image)
            continue
        for number, window in enumerate(windows, 1):
            decode = partial(_patch, images, index, window)
            row = cached(images.cache, (image["entry"], window), images.about.classes, decode)
            columns = {key: row[key] for key in ("entry", "width", "height", "counts", "has_plants", "has_unseen")}
            rows.append(image | columns | {"name": f"{image['name']} #{number}"})
    return replace(images, table=pd.DataFrame(rows))


def _patch(images: Manifest, index: int, window: tuple[slice, ...]) -> Decoded:
    pixels, labels = (np.array(array[window]) for array in images[index])
    return Decoded(pixels, images.about.bands, Annotation((labels.shape[1], len(labels)), labels))


def limit_patches(images: Manifest, count: int, seed: int) -> Manifest:
    """Keep at most `count` training patches, taken from each class in turn. A larger count keeps a superset."""
    rng, has_class = np.random.default_rng(seed), images.stack("counts")[:, 1:] > 0
    training = (images.table["split"] == "train").to_numpy()
    order = rng.permutation(np.flatnonzero(training))
    rank = np.where(has_class[order], has_class[order].cumsum(0), len(order)).min(1)
    return images.where(~training | np.isin(np.arange(len(images)), order[np.argsort(rank, kind="stable")[:count]]))
