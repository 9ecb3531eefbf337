"""The data report shows what was read, how it was split and what was left out."""

from collections import Counter
from collections.abc import Mapping

import numpy as np

from weedsight.data.imagery.display import as_rgb
from weedsight.data.sampling.splits import NAMES
from weedsight.data.sources.manifest import Manifest
from weedsight.reports import pictures
from weedsight.reports.page import Decision, Section, counted, render

OVERLAYS, UNCLEAN_SHOWN = 8, 12


def data_report(manifest: Manifest) -> str:
    about, table = manifest.about, manifest.table
    sizes = Counter(zip(table["width"], table["height"], strict=True))
    facts = [
        ("Source", about.source),
        ("Images", ", ".join(f"{(table['split'] == split).sum()} {split}" for split in NAMES)),
        ("Sizes", ", ".join(f"{count} of {width}×{height}" for (width, height), count in sizes.most_common(8))),
        (
            "Bands",
            ", ".join(map("{} ({}, full scale {:g})".format, about.bands, about.depths, about.scales, strict=True)),
        ),
        ("Pixel size", f"{about.pixel_size * 1000:.3g} mm" if about.pixel_size else "unknown"),
    ]
    counts = [manifest.part(split).stack("counts") for split in NAMES]
    names = [("background", None), *((plant.name, plant.role) for plant in about.classes)]
    classes = [[*name, *(_class_size(split, index) for split in counts)] for index, name in enumerate(names)]
    in_training = zip(names, counts[0].sum(0), strict=True)
    unseen = [f"No training image holds '{name}'." for (name, _), n in in_training if not n and name != "background"]
    legend = [] if manifest.kind == "tag" else [pictures.legend(about.classes)]
    shown = _overlays(manifest.part("train"))
    sections = [
        Section("Source", about.notes, rows=facts),
        Section("Classes", header=["Class", "Role", *NAMES], rows=classes),
        left_out(manifest),
        Section("Labels over the training images", legend, pictures=shown, gallery=manifest.kind == "tag"),
    ]
    warnings = [*about.warnings, *unseen]
    return render("Data report", [_decision(manifest, len(warnings))], sections, about.synthetic, warnings)


def _decision(manifest: Manifest, warnings: int) -> Decision:
    training, left = (manifest.table["split"] == "train").sum(), len(manifest.about.left_out)
    verdict = f"{counted(len(manifest), 'labelled image')} can be used, {training:,} of them to learn from."
    verdict += f" Left out: {left:,}." * bool(left) + f" Mind the {counted(warnings, 'warning')} below." * bool(
        warnings
    )
    rests_on = [
        "Each was read with its labels. Those that it does not learn from judge the model.",
        "Whether the labels are right, only you can tell.",
    ]
    step = (
        "Look at the labels over the images below. If they are shifted, missing or misnamed, mend them and train again."
    )
    return Decision(verdict, rests_on, step, "caution" if warnings or left else "good")


def _class_size(counts: np.ndarray, index: int) -> str:
    pixels = counts[:, index]
    return f"{pixels.sum():,} px ({pixels.sum() / counts.sum():.2%}) in {np.count_nonzero(pixels)} images"


def left_out(manifest: Manifest) -> Section:
    rows = list(manifest.about.left_out.items())
    return Section("Left out", [] if rows else ["Nothing."], ["What", "Why"], rows)


def _overlays(manifest: Manifest) -> list[tuple[str, str]]:
    """Draw the labels over the image richest in each class, then over an even spread of images."""
    richest = manifest.stack("counts")[:, 1:].argmax(0)
    shown, kind = [], manifest.kind
    for index in list(dict.fromkeys([*richest, *np.linspace(0, len(manifest) - 1, OVERLAYS, dtype=int)]))[:OVERLAYS]:
        (pixels, labels), about = manifest[index], manifest.about
        picture = as_rgb(pixels, about.bands)
        if kind == "boxes":
            picture = pictures.boxed(pixels, about.bands, manifest.boxes(index), about.classes)
        elif kind == "areas":
            picture = np.hstack([picture, pictures.overlay(picture, labels, about.classes)])
        shown.append((pictures.encoded(picture), manifest.table["name"].iat[index]))
    return shown


def cleaning_section(manifest: Manifest, causes: Mapping[int, str]) -> Section:
    """List the images that cleaning left out, and show some with each cause."""
    names, kinds, shown = manifest.table["name"], Counter[str](), []
    for index, cause in causes.items():
        kinds[kind := cause.split()[0]] += 1
        if kinds[kind] <= UNCLEAN_SHOWN:
            picture = pictures.plant(manifest.array(index, "pixels"), manifest.about.bands)
            shown.append((pictures.encoded(picture), f"{names.iat[index]}: {cause}"))
    text = f"{len(causes)} training images were left out. Validation and test images are never cleaned."
    rows = [(names.iat[index], cause) for index, cause in causes.items()]
    return Section("Cleaning", [text], ["Image", "Why"], rows, shown, gallery=True)
