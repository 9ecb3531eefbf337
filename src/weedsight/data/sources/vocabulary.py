"""This module finds the classes of a source, from its description or else from its labels."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from weedsight.core.classes import Classes, PlantClass, Role, class_indices, class_key, weed_indices
from weedsight.data.sources.description import Description
from weedsight.errors import DataError

ROLE_BY_NAME: dict[str, Role] = {"weed": "weed", "weeds": "weed", "crop": "crop", "crops": "crop"}
MAX_CLASSES, MOST_SHOWN = 250, 10


class Vocabulary:
    def __init__(self, declared: Classes) -> None:
        self.declared = list(declared)
        self.known = class_indices(declared)
        self.unknown: dict[str, Counter[Path]] = defaultdict(Counter)
        self.has_masks = False

    def add(self, file: Path, labels: Iterable[str] | None) -> None:
        """Record the class names that a file uses. `labels` is None for a mask, which names none."""
        self.has_masks |= labels is None
        for key in map(class_key, labels or ()):
            if key not in self.known:
                self.unknown[key][file] += 1

    def classes(self) -> list[PlantClass]:
        if self.declared:
            return self.declared
        # A binary mask does not say what it marks, so its class gets no role and is sprayed only by name.
        marked = [PlantClass(name="weed")] if self.has_masks else []
        names = sorted(self.unknown.keys() - {plant.name for plant in marked})
        return marked + [PlantClass(name=name, role=ROLE_BY_NAME.get(name)) for name in names]

    def undescribed_mask_values(self) -> dict[int, int]:
        """Map mask values to class indices. With no classes described, a mask marks the weed class, at any index."""
        indices = class_indices(classes := self.classes())
        marked = [indices["weed"]] if "weed" in indices else weed_indices(classes)
        if len(marked) > 1:
            cause = f"it does not say which of {', '.join(classes[index - 1].name for index in marked)} it marks"
            raise DataError(f"{cause}; list the classes in dataset.yml, and give that one `index: 255`")
        return {1: marked[0]}

    @property
    def files_at_fault(self) -> set[Path]:
        return {file for files in self.unknown.values() for file in files} if self.problems() else set()

    def problems(self) -> list[str]:
        if not self.declared:
            many = len(self.unknown) > MAX_CLASSES
            return [f"the labels name {len(self.unknown)} classes; the limit is {MAX_CLASSES}"] * many
        if not self.unknown:
            return []
        names, (first, *others) = ", ".join(plant.name for plant in self.declared), self.unknown
        times = {label: f"'{label}' ({files.total()} times in all)" for label, files in self.unknown.items()}
        more = f", nor is {' or '.join(times[label] for label in others[:MOST_SHOWN])}" * bool(others)
        cause = f"the label {times[first]} is none of the classes ({names}){more}"
        return [f"{min(self.unknown[first])}: {cause}; correct it, or list it in dataset.yml"]

    def starter(self, description: Description, mask_entries: Sequence[str] = ()) -> str:
        """Return the classes for a dataset.yml that also has the unknown labels, and the unknown `mask_entries`."""
        named = list(self.unknown)[:MAX_CLASSES] if self.declared else []
        if not (named or mask_entries):
            return ""
        known: dict[str, dict[str, Any]] = {plant.name: {"role": plant.role} for plant in self.declared}
        for index, (name, entry) in enumerate(description.classes.items(), 1):
            is_by_order = mask_entries and not (entry.colour or entry.index)
            known[name.strip()] = entry.model_dump(mode="json", exclude_defaults=True) | (
                {"index": index} if is_by_order else {}
            )
        entries = {
            name: [f"{key}: {json.dumps(value)}" for key, value in keys.items() if value]
            for name, keys in known.items()
        }
        entries |= {name: ["role: ?"] for name in named}
        entries |= {"class " + "-".join(re.findall(r"\d+", entry)): ["role: ?", entry] for entry in mask_entries}
        lines = (f"  {json.dumps(name, ensure_ascii=False)}: {{{', '.join(keys)}}}" for name, keys in entries.items())
        advice = (
            "Start from these lines for dataset.yml (for field.tif, field.yml). Put weed or crop for each question mark"
        )
        return "\n".join([f"{advice}{', and give each class its name' * bool(mask_entries)}.", "classes:", *lines])
