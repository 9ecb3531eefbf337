"""The catalog names these datasets. Those that write are versioned and atomic, and most have a preview."""

from weedsight.datasets.files import JsonDataset, ManifestDataset, PageDataset, SectionsDataset
from weedsight.datasets.folders import FolderDataset, ModelDataset, WeedMapDataset
from weedsight.datasets.registry import (
    ChampionDataset,
    ModelChoiceDataset,
    ModelReferenceDataset,
    ModelVersionDataset,
    TaggedVersionsDataset,
)
from weedsight.datasets.sources import NewestMapsDataset, NotesDataset, SourceDataset
