"""Ingest against a plain loop, and the leak search's growth. usage: ingest.py OUTPUT [ingest] [growth] [leaks]"""

import os
import resource
import shutil
import time

import numpy as np

import plain
from inputs import labelled_photos, overlapping_tiles
from weedsight.data.sampling.keypoints import cached_keypoints
from weedsight.data.sampling.overlaps import ImageLayout
from weedsight.data.sampling.splits import split
from weedsight.data.sources.ingest import ingest as read
from weedsight.data.sources.manifest_cache import MIN_FILE_AGE
from yardsticks import apart, main, recipe, report, shared, timed

MANY, TILES = 10_000, 13_000


def plain_loop(source, keep=None):
    """What a user's own script does: read each photo and its labels, draw the mask, and perhaps `keep` both."""
    for path in source.glob("*.jpg"):
        pixels, mask, _ = plain.read(path)
        if keep:
            np.save(keep / f"{path.stem}.pixels", pixels)
            np.save(keep / f"{path.stem}.mask", mask)


def emptied(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    os.sync()
    return folder


def ingest(output):
    source, cache = labelled_photos(output, MANY), output / "decoded"
    time.sleep(MIN_FILE_AGE)
    plain_loop(source)  # Both sides then find the files in memory.
    loop, keeping = timed(plain_loop, source), timed(plain_loop, source, emptied(cache))
    first, again = timed(read, source, emptied(cache)), timed(read, source, cache)
    report(f"Ingest of {MANY:,} photos", {"plain loop": loop, "weedsight": first})
    report("The same", {"plain loop that also saves the arrays": keeping, "weedsight": first})
    report("Again with nothing changed", {"plain loop": loop, "weedsight": again})
    shutil.rmtree(cache)


def growth(output):
    settings, cache, times = recipe().split, output / "decoded", []
    for count in (MANY // 10, MANY):
        source, _ = labelled_photos(output, count), emptied(cache)
        times.append(timed(lambda source=source: split(read(source, cache), settings, 0)))
    print(
        f"Ingest, duplicate search and split: {times[0]:.1f} s, and {times[1] / times[0]:.1f}× that for 10× the photos"
    )
    shutil.rmtree(cache)


def _search_for_leaks(source, cache):
    images, started = read(source, cache, labelled=False), time.perf_counter()
    pairs = ImageLayout(images.table, cached_keypoints(images)).pairs
    return time.perf_counter() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6, len(pairs)


def leaks(output):
    """Tiles of real ground, each of which overlaps up to 24 others. Each search has a process of its own."""
    cache, times = output / "decoded", []
    for count in (TILES // 10, TILES):
        source = overlapping_tiles(output, sorted(shared("data/potato-uav").rglob("*.jpg")), count)
        with apart() as process:
            seconds, gigabytes, pairs = process.submit(_search_for_leaks, source, emptied(cache)).result()
        print(f"The leak search on {count:,} tiles: {seconds:.1f} s, {gigabytes:.2f} GB, {pairs:,} pairs")
        times.append(seconds)
    print(f"That is {times[1] / times[0]:.1f}× the time for 10× the tiles")
    shutil.rmtree(cache)


if __name__ == "__main__":
    main(ingest, growth, leaks)
