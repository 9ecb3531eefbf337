"""This module finds the classes of a source, from its description or else from its labels."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from weedsight.core.classes import Classes, PlantClass, Role, class_indices, class_key

ROLE_BY_NAME: dict[str, Role] = {"weed": "weed", "weeds": "weed", "crop": "crop", "crops": "crop"}
MAX_CLASSES = 250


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

    @property
    def files_at_fault(self) -> set[Path]:
        return {file for files in self.unknown.values() for file in files} if self.problems() else set()

    def problems(self) -> list[str]:
        if not self.declared:
            many = len(self.unknown) > MAX_CLASSES
            return [f"the labels name {len(self.unknown)} classes; the limit is {MAX_CLASSES}"] * many
        names = ", ".join(plant.name for plant in self.declared)
        return [
            f"{min(files)}: the label '{label}' ({files.total()} times in all) is none of the classes ({names}); "
            "correct it, or list it in dataset.yml"
            for label, files in self.unknown.items()
        ]
