"""This module selects those of a source's images without labels that a model may learn from."""

from pathlib import Path

from weedsight.data.sampling.fair_images import shares_ground
from weedsight.data.sources.description import describe
from weedsight.data.sources.folders import FolderReader
from weedsight.data.sources.ingest import manifest_of
from weedsight.data.sources.labelling import NO_LABELS
from weedsight.data.sources.manifest import Manifest


def unlabelled_images(source: Path, split: Manifest, most_pixels: float) -> Manifest:
    """Decode images that have no label file, up to `most_pixels`, if they are like the labelled ones.

    None is of a held-out image's folder, group or ground, so the scores stay those of unseen ground.
    """
    about, files = split.about, {name for name, cause in split.about.left_out.items() if cause == NO_LABELS}
    if not files:
        return Manifest.empty(split.cache)
    reader = FolderReader(source, describe(source), split.cache)
    for row in reader.readable(files):
        if (row["bands"], row["depth"]) == (about.bands, about.depths) and not row["separate"]:
            reader.found.rows.append(row)
            if (most_pixels := most_pixels - row["width"] * row["height"]) <= 0:
                break
    if not reader.found.rows:
        return Manifest.empty(split.cache)
    table = manifest_of(reader.found, source, reader.description, split.cache, about.tile).table
    held_out = split.table[split.table["split"] != "train"]
    apart = ~table["split"].isin(["val", "test"]) & ~table["group"].isin(held_out["group"].dropna())
    images = Manifest(table.drop(columns="files").assign(split="train"), about, split.cache)
    images = images.where(apart & ~table["digest"].isin(split.table["digest"]))
    return images.where(~shares_ground(held_out, images))
