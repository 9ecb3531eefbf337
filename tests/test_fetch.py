"""`fetch`, against a server on loopback that has the repository's layout."""

import hashlib

import pytest

from servers import file_server, free_port
from support import SHARED, needs_shared, run, soil, square, write_image, write_labelme
from weedsight.data.sources import public
from weedsight.data.sources.ingest import ingest


@pytest.fixture
def published(tmp_path, monkeypatch):
    folder = tmp_path / "server" / public.COMMIT / public.FOLDER
    for name in ("tile_0_0", "tile_11_0"):
        write_image(folder / f"{name}.jpg", soil(64, 64))
        write_labelme(folder / f"{name}.json", ("weed", square(3, 3, 20)))
    hashes = (f"{path.name} {hashlib.sha256(path.read_bytes()).hexdigest()}\n" for path in folder.iterdir())
    (tmp_path / "hashes").write_text("".join(hashes))
    monkeypatch.setattr(public, "HASHES", tmp_path / "hashes")
    return folder


def test_a_wrong_file_is_refused_and_a_corrected_label_is_kept(published, tmp_path):
    label, output = published / "tile_0_0.json", tmp_path / "out"
    right, fetched = label.read_bytes(), output / "01_raw/potato-uav"
    assert "cannot be downloaded" in run("fetch", output, repository=f"http://127.0.0.1:{free_port()}").stderr
    with file_server(tmp_path / "server") as address:
        label.write_bytes(right + b" ")
        assert "tile_0_0.json is not the published file" in run("fetch", output, repository=address).stderr
        assert not fetched.exists()
        label.write_bytes(right)
        assert run("fetch", output, repository=address).metrics["changed"] == []
        (fetched / "tiles" / label.name).write_text("mine")
        assert run("fetch", output, repository=address).metrics["changed"] == [label.name]
    assert (fetched / "tiles" / label.name).read_text() == "mine"


@needs_shared
def test_the_real_set_passes_its_hashes_and_is_a_source(tmp_path, cache):
    (folder := tmp_path / "server" / public.COMMIT / public.FOLDER).parent.mkdir(parents=True)
    folder.symlink_to(SHARED / "data/potato-uav/tiles")
    with file_server(tmp_path / "server") as address:
        run("fetch", tmp_path / "out", repository=address).path("Report")
    images = ingest(tmp_path / "out/01_raw/potato-uav", cache)
    assert (len(images), len(images.part("test"))) == (140, 30)
