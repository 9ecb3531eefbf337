"""This module reports on the change between two flights."""

import cv2
import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from weedsight.data.labels.projections import reprojected
from weedsight.mapping.weed_map import WeedMap
from weedsight.reports.overviews import INK, UNSEEN, Overview
from weedsight.reports.page import Decision, Page, Section, area, counted
from weedsight.trials.change import Change, Fate, count_fates
from weedsight.trials.survivors import GAP

COLOURS = {
    Fate.HIDDEN: (150, 150, 150),
    Fate.GONE: (40, 110, 255),
    Fate.NEW: (255, 200, 0),
    Fate.SURVIVED: (220, 20, 40),
}
"""They are drawn in this order, so that no survivor is covered."""
MOST_LISTED = 15


def change_page(
    change: Change, patches: gpd.GeoDataFrame | None, maps: tuple[WeedMap, WeedMap], warnings: list[str]
) -> Page:
    before, after = (weed_map.record() for weed_map in maps)
    (east, north), offset = change.offset.at_middle, change.offset
    how = "As given"
    if offset.spots is not None:
        how = f"Measured. {counted(offset.spots, 'small spot')} agree on it, to about {offset.off * 100:.0f} cm"
    facts = [
        ("Earlier", f"{before.source}, mapped by {before.model}"),
        ("Later", f"{after.source}, mapped by {after.model}"),
        ("Offset", f"The later flight lies {east:.2f} m east and {north:.2f} m north of the earlier. {how}"),
        ("Seen by both", area(change.ground.area / 10_000)),
        ("Weed cover", "{:.2%} before, and {:.2%} after".format(*change.covers)),
    ]
    sections = [_picture(change, patches, maps[1]), _counts(change), *([] if patches is None else [_patches(patches)])]
    title, synthetic = f"Change in {after.source}", before.synthetic or after.synthetic
    return Page(
        title, [_decision(change, patches)], [*sections, Section("The flights", rows=facts)], synthetic, warnings
    )


def _share_gone(counts: dict[str, int]) -> str | None:
    known = counts[Fate.GONE] + counts[Fate.SURVIVED]
    return f"{counts[Fate.GONE] / known:.0%}" if known else None


def _decision(change: Change, patches: gpd.GeoDataFrame | None) -> Decision:
    verdict = "Of the weeds, {gone:,} are gone, {survived:,} survived and {new:,} are new.".format(**change.counts)
    step = "Give the `prescription` that was sprayed, to set sprayed ground against unsprayed and list the survivors."
    if patches is not None:
        if share := _share_gone(count_fates(change.weeds[change.weeds["sprayed"]])):
            verdict += f" On sprayed ground, {share} are gone."
        step = "No weed survived on sprayed ground. `change.gpkg` has every weed."
        if len(patches):
            step = (
                "Walk to the first patches below. Where weeds live among dead ones of their kind, test for resistance."
            )
    rests_on = [
        f"Two weed maps, on the {area(change.ground.area / 10_000)} that both flights saw. No label has checked them.",
        "A weed that is dying but still green counts as a survivor, so fly once the spray has had time to work.",
    ]
    return Decision(verdict, rests_on, step, "caution" if patches is not None and len(patches) else "plain")


def _counts(change: Change) -> Section:
    groups: dict[str, pd.DataFrame] = {"All": change.weeds}
    if "sprayed" in change.weeds:
        groups |= {
            "Sprayed ground": change.weeds.query("sprayed"),
            "Unsprayed ground": change.weeds.query("not sprayed"),
        }
    if change.weeds["class"].nunique() > 1:
        groups |= {f"Class {name}": own for name, own in change.weeds.groupby("class")}
    rows = [(name, *(counts := count_fates(weeds)).values(), _share_gone(counts)) for name, weeds in groups.items()]
    text = (
        "A weed is hidden where the other flight shows the crop in its place, and its fate is unknown. The share that "
        "is gone is of those that are gone or survived. A solid patch counts in pieces of up to a metre."
    )
    return Section("Weeds", [text], ["Where", *(fate.title() for fate in Fate), "Share gone"], rows)


def _patches(patches: gpd.GeoDataFrame) -> Section:
    text = (
        f"Survivors on sprayed ground within {GAP:g} m of each other are one patch. Where nothing is gone around one, "
        f"the sprayer may have missed it. `surviving_patches.csv` lists all {len(patches):,}."
    )
    rows = [
        (one.patch, one.survivors, one.gone_around, one.species, f"{one.latitude:.6f}, {one.longitude:.6f}")
        for one in patches[:MOST_LISTED].itertuples()
    ]
    header = ["Patch", "Survivors", "Gone around it", "Mostly", "Latitude, longitude"]
    return Section("Patches that survived the spray", [text], header, rows)


def _picture(change: Change, patches: gpd.GeoDataFrame | None, later: WeedMap) -> Section:
    overview, crs = Overview.of(later), str(later.record().crs)

    def in_pixels(features: gpd.GeoDataFrame) -> np.ndarray:
        middles = gpd.GeoSeries(shapely.centroid(features.geometry.to_numpy()), crs=features.crs).to_crs(crs)
        return np.transpose(~overview.grid * (middles.x.to_numpy(), middles.y.to_numpy())).astype(int)

    ground = reprojected(gpd.GeoSeries([change.ground], crs=change.weeds.crs), crs)
    overview = overview.tinted(~overview.mask(ground.tolist()), [UNSEEN], 0.5)
    radius = max(overview.pixels.shape) // (250 if len(change.weeds) < 5000 else 900)
    for fate, colour in COLOURS.items():
        for place in in_pixels(change.weeds[change.weeds["change"] == fate]).tolist():
            cv2.circle(overview.pixels, place, radius, colour, -1, cv2.LINE_AA)
    for number, place in enumerate([] if patches is None else in_pixels(patches[:MOST_LISTED]).tolist(), 1):
        for colour, width in (((255, 255, 255), 6), (INK, 2)):
            cv2.putText(overview.pixels, str(number), place, cv2.FONT_HERSHEY_SIMPLEX, 1, colour, width, cv2.LINE_AA)
    key = [*((colour, fate.title()) for fate, colour in reversed(COLOURS.items())), (UNSEEN, "Not seen by both")]
    return Section(
        "Where it changed", pictures=[(overview.framed(), "Each dot is a weed, on the later flight.")], keys=[key]
    )
