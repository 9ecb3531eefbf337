"""The Kedro datasets that kedro-datasets lacks: versions that are whole or absent, each with a preview."""

from weedsight.datasets.atomic import AtomicDataset
from weedsight.datasets.files import JsonDataset, ManifestDataset, PageDataset
from weedsight.datasets.folders import FolderDataset, ModelDataset, WeedMapDataset

__all__ = [
    "AtomicDataset",
    "FolderDataset",
    "JsonDataset",
    "ManifestDataset",
    "ModelDataset",
    "PageDataset",
    "WeedMapDataset",
]
