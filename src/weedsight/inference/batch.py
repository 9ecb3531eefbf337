"""Predicting a folder of photos with a model of any task. Each result has a row for the report, and some a picture."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from weedsight.inference.boxes import Boxes
from weedsight.inference.finding import Finder
from weedsight.inference.naming import Namer, Names
from weedsight.inference.predictor import Predictor
from weedsight.inference.views import View
from weedsight.labels.classes import IGNORE, palette
from weedsight.reports import pictures

SHOWN = 12
Result = dict[str, Any]


def predict_photos(view: View, predictor: Any, folder: Path) -> list[Result]:
    return {"segment": _segment, "classify": _classify, "detect": _detect}[view.card.task](view, predictor, folder)


def _segment(view: View, predictor: Any, folder: Path) -> list[Result]:
    """Write each photo's classes and weed probability as PNG. Its row is its cover by class."""
    classes, results = view.card.classes, []
    for index, name in enumerate(view.manifest.table["name"]):
        probabilities = view.probabilities(index, predictor)
        labels = predictor.classes(probabilities)
        weed = predictor.weed_probability(probabilities)
        if view.manifest.table["has_unseen"].iat[index]:
            unseen = view.manifest.array(index, "unseen")
            labels[unseen], weed[unseen] = IGNORE, 0
        for kind, layer in {"classes": paletted(labels, predictor), "weed_probability": Image.fromarray(weed)}.items():
            path = folder / kind / f"{name}.png"
            path.parent.mkdir(parents=True, exist_ok=True)
            layer.save(path, compress_level=1)
        seen = max((labels != IGNORE).sum(), 1)
        cover = {plant.name: float((labels == number).sum() / seen) for number, plant in enumerate(classes, 1)}
        results.append({"name": name, "row": cover})
        if index < SHOWN:
            photo = pictures.photo(view.manifest.array(index, "pixels"), view.manifest.about.bands)
            results[-1]["picture"] = pictures.encoded(pictures.overlay(photo, labels, classes))
    return results


def _classify(view: View, namer: Any, folder: Path) -> list[Result]:
    """Each photo shows one plant."""
    table, names = name_table(namer, namer(view.all_pixels())), view.manifest.table["name"]
    _write_csv(pd.concat([names.rename("image"), table], axis=1), folder / "plants.csv")
    rows = table.iloc[:, :3].to_dict("records")
    results = [{"name": name, "row": row} for name, row in zip(names, rows, strict=True)]
    for index, result in enumerate(results[: 2 * SHOWN]):
        plant = pictures.plant(view.manifest.array(index, "pixels"), view.manifest.about.bands)
        result |= {"picture": pictures.encoded(plant), "caption": f"{result['name']}: {rows[index]['class']}"}
    return results


def _detect(view: View, finder: Any, folder: Path) -> list[Result]:
    """A photo's row is its count of each class."""
    classes, tables, results = view.card.classes, [], []
    for index, name in enumerate(view.manifest.table["name"]):
        found = view.found(index, finder)
        found = found.where(found.confidence >= finder.threshold)
        tables.append(table := box_table(finder, found))
        table.insert(0, "image", name)
        results.append(
            {"name": name, "row": {plant.name: int((table["class"] == plant.name).sum()) for plant in classes}}
        )
        if index < SHOWN:
            pixels, bands = view.manifest.array(index, "pixels"), view.manifest.about.bands
            drawn = pictures.boxed(pixels, bands, found.corners, finder.calls(found)[0], classes)
            results[-1]["picture"] = pictures.encoded(drawn)
    _write_csv(pd.concat(tables), folder / "plants.csv")
    return results


def name_table(namer: Namer, names: Names) -> pd.DataFrame:
    known = [plant.name for plant in namer.card.classes]
    probabilities = names.probabilities.astype(float).round(4)
    verdicts = {"class": namer.verdicts(names), "likeliest": np.take(known, probabilities.argmax(1))}
    by_class = {f"probability of {name}": column for name, column in zip(known, probabilities.T, strict=True)}
    return pd.DataFrame(verdicts | {"confidence": probabilities.max(1)} | by_class)


def box_table(finder: Finder, found: Boxes) -> pd.DataFrame:
    called = np.take([plant.name for plant in finder.card.classes], finder.calls(found)[0] - 1)
    corners = dict(zip(("left", "top", "right", "bottom"), found.corners.T.astype(float).round(1), strict=True))
    return pd.DataFrame({"class": called, "confidence": found.confidence.astype(float).round(3), **corners})


def paletted(labels: np.ndarray, predictor: Predictor) -> Image.Image:
    """Class indices that show in colour."""
    image = Image.fromarray(labels)
    colours = palette(predictor.card.classes)
    image.putpalette(np.ravel(colours + [(128, 128, 128)] * (256 - len(colours))).tolist())
    return image


def _write_csv(table: pd.DataFrame, path: Path) -> None:
    """An apostrophe keeps a spreadsheet from running a name such as `=A1`, and the mark tells it the encoding."""
    table.replace(r"^([=+\-@\t\r])", r"'\1", regex=True).to_csv(path, index=False, encoding="utf-8-sig")
