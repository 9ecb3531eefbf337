"""The Kedro datasets that kedro-datasets lacks: versions that are whole or absent."""

from weedsight.datasets.whole import FolderDataset, ManifestDataset, WholeDataset, WholeFileDataset

__all__ = ["FolderDataset", "ManifestDataset", "WholeDataset", "WholeFileDataset"]
