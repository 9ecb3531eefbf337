"""The Kedro datasets that kedro-datasets lacks: versions that are whole or absent, each with a preview."""

from weedsight.datasets.files import JsonDataset, ManifestDataset, PageDataset
from weedsight.datasets.folders import FolderDataset, ModelDataset, WeedMapDataset
from weedsight.datasets.whole import WholeDataset

__all__ = [
    "FolderDataset",
    "JsonDataset",
    "ManifestDataset",
    "ModelDataset",
    "PageDataset",
    "WeedMapDataset",
    "WholeDataset",
]
