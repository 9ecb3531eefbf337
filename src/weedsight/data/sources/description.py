"""This module reads `dataset.yml`, or `field.yml` beside `field.tif`, which states what the data files cannot."""

import datetime
import re
from fnmatch import fnmatch
from pathlib import Path
from typing import Annotated, Any

import yaml
from pydantic import AfterValidator, AliasChoices, Field, ValidationError, field_validator, model_validator

from weedsight.core.bands import band_name
from weedsight.core.classes import Colour, PlantClass, Role, class_key
from weedsight.core.schema import Schema, explain
from weedsight.data.s3 import RASTERS
from weedsight.data.sources.folder_names import holds_a_band
from weedsight.errors import DataError

BandNames = list[Annotated[str, AfterValidator(band_name)]]
MAX_BYTES = 1 << 20
_BLANK_VALUES = ("", "~", "null")


class HandWritten(Schema):
    """This schema accepts YAML as people type it: keys in any letter case, and blank values for absent ones."""

    @model_validator(mode="before")
    @classmethod
    def _normalise_keys(cls, content: Any) -> Any:
        if content is None or content in _BLANK_VALUES:
            return {}
        if isinstance(content, dict):
            return {key.strip().casefold(): value for key, value in content.items() if value not in _BLANK_VALUES}
        return content


class ClassEntry(HandWritten):
    role: Role | None = None
    colour: Colour | None = Field(None, validation_alias=AliasChoices("colour", "color"))
    index: int | None = Field(None, ge=1, le=65535)
    includes: tuple[str, ...] = ()

    @field_validator("includes", mode="before")
    @classmethod
    def _split_commas(cls, labels: Any) -> Any:
        return labels.split(",") if isinstance(labels, str) else labels

    @field_validator("role", mode="before")
    @classmethod
    def _normalise_role(cls, role: Any) -> Any:
        return class_key(role) if isinstance(role, str) else role


class Description(HandWritten):
    classes: dict[str, ClassEntry] = Field({}, max_length=250)
    bands: dict[str, BandNames] = {}
    pixel_size: float | None = Field(None, gt=0, le=1, description="metres")
    scale: float | None = Field(None, gt=0)
    group: re.Pattern[str] | None = None
    test: re.Pattern[str] | None = None
    pair: re.Pattern[str] | None = None
    labels: Path | None = None
    label_column: str | None = None
    labelled_area: Path | None = None
    date: datetime.date | None = None
    synthetic: bool = False

    @field_validator("date", mode="before")
    @classmethod
    def _year_first(cls, date: Any) -> Any:
        if not (parts := re.fullmatch(r"(\d{4})[-/.]?(\d\d?)[-/.]?(\d\d?)([ T].*)?", str(date).strip())):
            raise ValueError(f"write '{date}' as year-month-day, such as 2026-05-31")
        return datetime.date(*map(int, parts.groups()[:3]))

    @field_validator("bands", mode="before")
    @classmethod
    def _bands_by_pattern(cls, bands: Any) -> Any:
        by_pattern = bands if isinstance(bands, dict) else {"*": bands}
        return {key: names.split(",") if isinstance(names, str) else names for key, names in by_pattern.items()}

    @model_validator(mode="after")
    def _check_classes_distinct(self) -> Description:
        labels = [{class_key(label) for label in (name, *entry.includes)} for name, entry in self.classes.items()]
        keys = {"name": [label for own in labels for label in own]}
        keys["colour"] = [str(entry.colour) for entry in self.classes.values() if entry.colour]
        keys["index"] = [str(entry.index or index) for index, entry in enumerate(self.classes.values(), 1)]
        for what, values in keys.items():
            if len(values) != len(set(values)):
                raise ValueError(f"two classes have the same {what}")
        if {"background", "_background_"} & set(keys["name"]):
            raise ValueError("the background is always class 0; take it out of `classes`")
        return self

    @property
    def plant_classes(self) -> list[PlantClass]:
        return [PlantClass(name=name.strip(), role=e.role, includes=e.includes) for name, e in self.classes.items()]

    @property
    def mask_colours(self) -> dict[Colour, int]:
        return {entry.colour: index for index, entry in enumerate(self.classes.values(), 1) if entry.colour}

    @property
    def mask_values(self) -> dict[int, int]:
        return {entry.index or index: index for index, entry in enumerate(self.classes.values(), 1)}

    def bands_of(self, path: Path) -> list[str] | None:
        """Return the bands stated for a file, by its name or one of its folders. The nearest match wins."""
        for part in (path.name, path.stem, *reversed(path.parent.parts)):
            for key in sorted(self.bands, key=len, reverse=True):
                if key != "*" and (part.casefold() == key.casefold() or fnmatch(part.casefold(), key.casefold())):
                    return self.bands[key]
        return self.bands.get("*")


class TextLoader(yaml.BaseLoader):
    """This YAML loader leaves every value as text, so that a class `no` stays `no`, and refuses duplicate keys."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            raise yaml.MarkedYAMLError(problem="a key is given twice", problem_mark=node.start_mark)
        return mapping


def describe(source: Path) -> Description:
    """Read the description nearest to a source, with its paths made absolute. Return an empty one if there is none."""
    folder = source if source.is_dir() else source.parent
    places = [(folder, "dataset"), (folder.parent, "dataset")]
    if source.is_file():
        places.insert(0, (folder, source.stem))
        places += [(folder.parent.parent, "dataset")] * holds_a_band(folder.name)
    elif not any(path.suffix.lower() in (*RASTERS, ".jpg", ".png") for path in folder.glob("field.*")):
        places.insert(1, (folder, "field"))  # It describes a folder of bands, unless it is that of a `field.tif`.
    for place, stem in places:
        for path in sorted(place.glob("*.[yY]*[mM][lL]")):
            if path.stem.casefold() == stem.casefold() and (description := _read(path)):
                return description
    return Description()


def write_description(folder: Path, like: Description, keys: set[str], **more: Any) -> None:
    content = more | like.model_dump(mode="json", include=keys, exclude_defaults=True)
    stated = {key: value for key, value in content.items() if value is not None}
    (folder / "dataset.yml").write_bytes(yaml.safe_dump(stated, sort_keys=False, allow_unicode=True, encoding="utf-8"))


def _read(path: Path) -> Description | None:
    """Read a description. Return None for the file that Ultralytics may write under the same name."""
    if path.stat().st_size > MAX_BYTES:
        raise DataError(f"{path} is larger than the limit of 1 MB.")
    try:
        content = yaml.load(path.read_bytes(), TextLoader)
        if isinstance(content, dict) and "names" in content and "classes" not in content:
            return None
        description = Description.model_validate(content)
    except yaml.reader.ReaderError as error:
        raise DataError(f"{path}: its text cannot be decoded; save it as UTF-8.") from error
    except yaml.YAMLError as error:
        raise DataError(f"{path} is no valid YAML: {' '.join(str(error).split())}") from error
    except RecursionError as error:
        raise DataError(f"{path} is nested too deeply.") from error
    except ValidationError as error:
        raise DataError(f"{path}: {explain(error)}") from error
    files = {key: path.parent / value for key in ("labels", "labelled_area") if (value := getattr(description, key))}
    return description.model_copy(update=files)
