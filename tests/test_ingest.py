import base64
import os
import shutil
import time
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from support import SHARED, needs_shared, soil, square, write_image, write_labelme, write_raster
from weedsight.data.sources.description import describe
from weedsight.data.sources.ingest import ingest, with_test_set
from weedsight.errors import BadFilesError, DataError

PHOTO = soil(96, 128)
NIR = 255 - PHOTO[..., 0]
MASK = cv2.rectangle(np.zeros((96, 128), np.uint8), (10, 20), (40, 50), 255, -1)


def build_ground(folder, **files):
    for kind, pixels in (("photo", PHOTO), ("nir", NIR), ("mask", MASK)):
        if kind in files:
            write_image(folder / files[kind], pixels)
    return folder


@pytest.mark.parametrize(
    "files",
    [
        {"photo": "train/Imgs/a.png", "nir": "train/NIR/a.png", "mask": "train/GT/a.png"},
        {"photo": "images/train/a.PNG", "nir": "nir/train/a.TIF", "mask": "masks/train/a_mask.png"},
        {"photo": "prés été/a_rgb.png", "nir": "prés été/a_nir.png", "mask": "prés été/a_gt.png"},
        {"photo": "DJI_0001_D.png", "nir": "DJI_0001_MS_NIR.TIF", "mask": "labels/DJI_0001_D.png"},
        {"photo": "RGB/rgb_7.png", "nir": "NIR/nir_7.png", "mask": "masks/mask_7.png"},
        {"photo": "B/images/a.png", "nir": "B/NIR/a.png", "mask": "B/GT/a.png"},
    ],
)
def test_layouts_give_the_same_pair(tmp_path, cache, files):
    build_ground(tmp_path, **files)
    for litter in ("Thumbs.db", ".DS_Store", "._a.png", "__MACOSX/a.png"):
        (tmp_path / litter).parent.mkdir(exist_ok=True)
        (tmp_path / litter).write_text("litter")
    images = ingest(tmp_path, cache)
    assert (len(images), images.about.bands, images.about.left_out) == (1, ["red", "green", "blue", "nir"], {})
    np.testing.assert_array_equal(images[0][0], np.dstack([PHOTO, NIR]))
    np.testing.assert_array_equal(images[0][1], MASK > 0)


def test_files_pair_by_key_and_orphans_are_listed(tmp_path, cache):
    build_ground(tmp_path, photo="train/images/a.png", mask="train/masks/a.png")
    build_ground(tmp_path, photo="train/images/b.png", mask="train/masks/c.png")
    write_image(tmp_path / "test/images/a.png", PHOTO)
    write_image(tmp_path / "test/masks/a.png", MASK * 0)
    images = ingest(tmp_path, cache)
    assert dict(zip(images.table["split"], images.stack("counts")[:, 1], strict=True)) == {"train": 31 * 31, "test": 0}
    assert sorted(images.about.left_out.values()) == ["no image with its name", "no label file"]


def test_all_bad_files_are_in_one_error(tmp_path, cache):
    (tmp_path / "dataset.yml").write_text("classes: {weed: {role: weed}}")
    for name in "abcde":
        write_image(tmp_path / f"{name}.jpg", PHOTO)
        write_labelme(tmp_path / f"{name}.json", ("weed", square(0, 0, 9)))
    (tmp_path / "a.jpg").write_bytes((tmp_path / "a.jpg").read_bytes()[:900])
    (tmp_path / "b.json").write_text('{"shapes": [')
    write_labelme(tmp_path / "c.json", ("wede", square(0, 0, 9)), ("wede", square(5, 5, 9)))
    write_labelme(tmp_path / "d.json", imageWidth=64, imageHeight=48)
    with pytest.raises(BadFilesError) as caught:
        ingest(tmp_path, cache)
    causes = [
        "a.jpg: it is truncated",
        "b.json: it is no valid JSON",
        "c.json: the label 'wede' (2 times",
        "d.json: it was drawn on 64×48",
    ]
    assert all(cause in problem for cause, problem in zip(causes, caught.value.problems, strict=True))


def test_a_missing_band_is_named(tmp_path, cache):
    build_ground(tmp_path, photo="Imgs/a.png", nir="NIR/a.png", mask="GT/a.png")
    build_ground(tmp_path, photo="Imgs/b.png", mask="GT/b.png")
    with pytest.raises(BadFilesError, match=r"b: it has red.*but the others.*nir"):
        ingest(tmp_path, cache)


def test_exif_rotation_is_applied(tmp_path, cache):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(PHOTO)).save(tmp_path / "a.JPG", "JPEG", exif=exif, quality=98)
    write_labelme(tmp_path / "a.json", ("weed", square(0, 0, 9)), imageWidth=128, imageHeight=96)
    assert np.abs(ingest(tmp_path, cache)[0][0] - PHOTO.astype(int)).mean() < 3


def test_an_embedded_image_stands_in(tmp_path, cache):
    embedded = base64.b64encode(cv2.imencode(".png", PHOTO[..., ::-1])[1]).decode()
    write_labelme(tmp_path / "a.json", ("Weed", square(0, 0, 9)), ("Thistle", square(20, 20, 9)), imageData=embedded)
    images = ingest(tmp_path, cache)
    np.testing.assert_array_equal(images[0][0], PHOTO)
    assert [(plant.name, plant.role) for plant in images.about.classes] == [("thistle", None), ("weed", "weed")]


@pytest.mark.parametrize(
    ("depth", "factor", "scale"), [(np.uint16, 16, 4095), (np.uint16, 128, 65535), (np.float32, 1 / 200, 1)]
)
def test_nir_keeps_its_depth_with_one_scale(tmp_path, cache, depth, factor, scale):
    for name, dim in (("bright", 1), ("dark", 0.04)):
        build_ground(tmp_path, photo=f"Imgs/{name}.png", mask=f"GT/{name}.png")
        write_image(tmp_path / f"NIR/{name}.tif", (NIR.astype(float) * factor * dim).astype(depth))
    images = ingest(tmp_path, cache)
    assert images.about.scales == [255, 255, 255, scale]
    np.testing.assert_array_equal(images[0][0][..., 3], (NIR.astype(float) * factor).astype(depth))


def test_a_smaller_shifted_nir_is_brought_to_the_photos_grid(tmp_path, cache):
    ground = soil(420, 420)
    write_image(tmp_path / "a.png", ground[10:410, 10:410])
    write_image(tmp_path / "a_nir.png", cv2.resize(255 - ground[4:404, 15:415, 0], (300, 300)))
    images = ingest(tmp_path, cache, labelled=False)
    pixels = images.array(0, "pixels")[10:-10, 10:-10]
    assert np.corrcoef(pixels[..., 0].ravel(), pixels[..., 3].ravel())[0, 1] < -0.95
    assert images.table["shift"][0] < 1
    assert "apart after alignment" in images.about.notes[0]


def test_named_bands_of_a_multiband_tiff(tmp_path, cache):
    pixels = np.dstack([PHOTO, NIR, NIR // 2]).astype(np.uint16)
    write_raster(tmp_path / "images/a.tif", pixels, crs=None)
    build_ground(tmp_path, mask="masks/a.png")
    with pytest.raises(BadFilesError, match="does not say what its 5 bands are"):
        ingest(tmp_path, cache)
    (tmp_path / "dataset.yml").write_text("bands: {images: [Blue, Green, Red, NIR, Red edge]}")
    images = ingest(tmp_path, cache)
    assert images.about.bands == ["red", "green", "blue", "rededge", "nir"]
    np.testing.assert_array_equal(images[0][0], pixels[..., [2, 1, 0, 4, 3]])


def test_the_cache_serves_unchanged_files_and_never_changed_ones(tmp_path, monkeypatch):
    source, cache = build_ground(tmp_path / "source", photo="images/a.png", mask="masks/a.png"), tmp_path / "cache"
    first = ingest(source, cache)
    with monkeypatch.context() as patch:
        patch.delattr(cv2, "imdecode")
        assert ingest(source, cache).fingerprint() == first.fingerprint()
    write_image(source / "masks/a.png", 255 - MASK)
    np.testing.assert_array_equal(ingest(source, cache)[0][1], MASK == 0)


def test_a_separate_test_set_replaces_the_sources_own(tmp_path, cache):
    for split in ("one/train", "one/test", "two"):
        build_ground(tmp_path / split, photo="images/a.png", mask="masks/a.png")
    joined = with_test_set(ingest(tmp_path / "one", cache), ingest(tmp_path / "two", cache))
    assert joined.table[["name", "split"]].to_numpy().tolist() == [["train/a", "train"], ["test: a", "test"]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_description_as_people_type_it(tmp_path, encoding):
    text = "Classes:\r\n  no: {Role: Weed, color: [255, 0, 0]}\r\n  2024:\r\nPixel_Size: 2.5e-3\r\n"
    (tmp_path / "Dataset.YAML").write_bytes(text.encode(encoding))
    (tmp_path / "photos").mkdir()
    description = describe(tmp_path / "photos")
    assert [(plant.name, plant.role) for plant in description.plant_classes] == [("no", "weed"), ("2024", None)]
    assert (description.mask_colours, description.pixel_size) == ({(255, 0, 0): 1}, 0.0025)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"clases: {}", "clases: unknown key"),
        (b"classes: {a: {role: wed}}", "'weed' or 'crop'"),
        (b"classes: {a: {role: weed}, a: {role: crop}}", "given twice"),
        (b"classes: {a: {index: 2}, b: {}}", "same index"),
        (b"pixel_size: 2.5", "pixel_size"),
        (b"group: '('", "regular expression"),
        ("classes: {maïs: {}}".encode("cp1252"), "save it as UTF-8"),
    ],
)
def test_a_bad_description_names_its_cause(tmp_path, content, cause):
    (tmp_path / "dataset.yml").write_bytes(content)
    with pytest.raises(DataError, match=cause):
        describe(tmp_path)


def test_255_is_ignored_in_every_mask_if_it_is_in_one(tmp_path, cache):
    build_ground(tmp_path, photo="images/clean.png", mask="masks/clean.png")
    write_image(tmp_path / "images/weedy.png", PHOTO)
    write_image(tmp_path / "masks/weedy.png", MASK + np.roll(MASK, 60, 1) // 255)
    assert ingest(tmp_path, cache).stack("counts")[:, 1].tolist() == [0, 31 * 31]


def test_transparent_and_nan_pixels_are_not_taught(tmp_path, cache):
    build_ground(tmp_path / "a", mask="a_mask.png")
    build_ground(tmp_path / "b", mask="a_mask.png")
    Image.fromarray(np.dstack([PHOTO, 255 - MASK])).save(tmp_path / "a/a.png")
    write_image(tmp_path / "b/a.tif", np.where(MASK, np.nan, NIR).astype(np.float32))
    for source in "ab":
        np.testing.assert_array_equal(ingest(tmp_path / source, cache)[0][1], MASK)


def test_unmatched_bands_and_missing_roles_are_warned_of(tmp_path, cache):
    build_ground(tmp_path, photo="a.png")
    write_image(tmp_path / "a_nir.png", soil(96, 128, 7)[..., 0])
    write_labelme(tmp_path / "a.json", ("potato", square(0, 0, 9)), ("thistle", square(20, 20, 9)))
    unmatched, roles = ingest(tmp_path, cache).about.warnings
    assert "could not be matched" in unmatched and "`role`" in roles


def test_an_empty_folder_is_refused(tmp_path, cache):
    with pytest.raises(DataError, match="holds no labelled images"):
        ingest(tmp_path, cache)


@needs_shared
@pytest.mark.parametrize(("name", "images", "tested"), [("cwfid", 60, 21), ("weednet", 27, 6), ("potato-uav", 140, 30)])
def test_real_sets_are_read_whole(cache, name, images, tested):
    manifest = ingest(SHARED / "data" / name, cache)
    assert (len(manifest), len(manifest.part("test")), manifest.about.left_out) == (images, tested, {})


def test_an_unchanged_folder_is_not_read_again_but_any_change_is_seen(tmp_path, monkeypatch):
    monkeypatch.setattr("weedsight.data.sources.manifest_cache.MIN_FILE_AGE", 0.02)
    source, cache = tmp_path / "photos", tmp_path / "cache"
    write_image(source / "a.png", soil(40, 40))
    label = write_labelme(source / "a.json", ("weed", square(10, 10, 10)))

    def weed_pixels():
        time.sleep(0.05)
        return ingest(source, cache).stack("counts")[:, 1].tolist()

    assert weed_pixels() == [121]
    with monkeypatch.context() as patched:
        patched.delattr("weedsight.data.sources.folders.FolderReader.labelled")
        assert weed_pixels() == [121]
    before = label.stat()
    write_labelme(label, ("weed", square(10, 10, 20)))
    os.utime(label, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (label.stat().st_size, weed_pixels()) == (before.st_size, [441])
    for entry in filter(Path.is_dir, cache.iterdir()):
        shutil.rmtree(entry)
    assert ingest(source, cache).labels(0).sum() == 441
    shutil.copy(source / "a.png", source / "b.png"), shutil.copy(label, source / "b.json")
    assert weed_pixels() == [441, 441]
    label.unlink()
    assert weed_pixels() == [441]
