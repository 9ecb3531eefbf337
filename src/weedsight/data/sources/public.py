"""This module downloads the potato set of Lu et al. (MIT licence), which has drone tiles with LabelMe polygons."""

import logging
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pooch
from filelock import FileLock
from requests import RequestException
from tqdm.auto import tqdm

from weedsight.errors import DataError

COMMIT, FOLDER = "7680ff97bc5d7586f34c7efa772c97fc96106e9f", "dataset/annotation_json_raw/images"
HASHES = Path(__file__).with_name("potato-uav.sha256")
CREDIT = "Images and labels by Lu et al., github.com/paglab/UAV-weed-detection-paper, under the MIT licence."
DESCRIPTION = f"""# {CREDIT}
classes:
  weed: {{role: weed}}
  potato: {{role: crop}}
pixel_size: 0.0025  # Nominal.
test: '^tile_1[1-3]_'
"""


def fetch_potatoes(repository: str, folder: Path, work: Path) -> list[str]:
    """Download the set from its public repository into `folder`. Return the files that are missing or differ from it.

    `work` keeps an unfinished download. A `folder` that already exists is left as it is.
    """
    pooch.get_logger().setLevel(logging.ERROR)
    files = pooch.create(work / "tiles", f"{repository.rstrip('/')}/{COMMIT}/{FOLDER}/", retry_if_failed=2)
    files.load_registry(HASHES)
    work.parent.mkdir(parents=True, exist_ok=True)

    def download(name: str) -> None:
        try:
            files.fetch(name)
        except ValueError as error:
            raise DataError(f"{files.get_url(name)} is not the published file: its hash differs.") from error
        except RequestException as error:
            remedy = "Check the connection, and run this again."
            raise DataError(f"{name} cannot be downloaded ({error}). {remedy}") from error

    with FileLock(work.with_suffix(".lock")):
        if not folder.exists():
            (work / "tiles").mkdir(parents=True, exist_ok=True)
            with ThreadPoolExecutor(6) as pool:
                list(tqdm(pool.map(download, files.registry), "Downloading", len(files.registry), mininterval=1))
            (work / "dataset.yml").write_text(DESCRIPTION)
            folder.parent.mkdir(parents=True, exist_ok=True)
            work.rename(folder)
    paths = {folder / "tiles" / name: digest for name, digest in files.registry.items()}
    return [path.name for path, digest in paths.items() if not path.exists() or pooch.file_hash(path) != digest]
