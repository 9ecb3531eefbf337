"""Images get other labels here, such as those of a model. The cache keeps them beside a copy of the pixels."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from weedsight.core.classes import Classes
from weedsight.core.files import fingerprint
from weedsight.data.sources.cache import cache_derived
from weedsight.data.sources.manifest import Manifest


def relabelled(images: Manifest, classes: Classes, key: object, labels_of: Callable[[int], np.ndarray]) -> Manifest:
    """Give each image the mask that `labels_of` makes from its row. `key` covers all else that the masks depend on."""
    table = images.table.assign(has_plants=False, has_unseen=False, kind="areas")
    table["entry"] = [fingerprint(*image, key, classes) for image in table[["entry", "split"]].to_numpy().tolist()]
    result, counts = replace(images, table=table, about=images.about.model_copy(update={"classes": classes})), []
    for row, entry in enumerate(table["entry"]):
        cache_derived(images.cache / entry, lambda: {"pixels": images.array(row, "pixels"), "labels": labels_of(row)})  # noqa: B023
        counts.append(np.bincount(result.labels(row).ravel(), minlength=256)[: len(classes) + 1].tolist())
    table["counts"] = counts
    return result
