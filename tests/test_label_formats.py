"""The same plants in every label format, and the forms that users' box files come in."""

import json

import geopandas as gpd
import numpy as np
import pytest
import shapely
from pycocotools import mask as rle

from support import (
    SHARED,
    UTM,
    UTM_GRID,
    needs_shared,
    soil,
    square,
    write_image,
    write_labelimg,
    write_labelme,
    write_raster,
)
from weedsight.core.classes import IGNORE, PlantClass
from weedsight.data.labels.annotation import Annotation
from weedsight.data.labels.drawing import box
from weedsight.data.sources.ingest import ingest
from weedsight.data.sources.plants import cut_plants
from weedsight.errors import BadFilesError, DataError

WIDTH, HEIGHT, NAMES = 96, 64, ["crop", "weed"]


def photo(path, seed=0):
    return write_image(path, soil(HEIGHT, WIDTH, seed))


def write_yolo(path, *lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{index} {' '.join(f'{v:.6f}' for v in values)}\n" for index, values in lines))
    return path


def write_coco(path, plants, first_id=1, file_name="a.png"):
    """Each plant is its label and its other keys. An unused category comes first, as Roboflow writes it."""
    ids = {name: first_id + position for position, name in enumerate(["unused", *NAMES])}
    content = {
        "images": [{"id": first_id, "file_name": file_name, "width": WIDTH, "height": HEIGHT}],
        "categories": [{"id": number, "name": name} for name, number in ids.items()],
        "annotations": [{"image_id": first_id, "category_id": ids[label], **keys} for label, keys in plants],
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))
    return path


def named_boxes(images, index=0):
    return [(images.about.classes[int(row[4]) - 1].name, *row[:4].tolist()) for row in images.boxes(index).as_rows()]


@pytest.mark.parametrize("seed", range(4))
def test_boxes_are_the_same_in_every_format(tmp_path, cache, seed):
    rng, size = np.random.default_rng(seed), np.array([WIDTH, HEIGHT])
    plants = [(NAMES[n % 2], corner := rng.integers(0, size - 20), corner + rng.integers(3, 20, 2)) for n in range(5)]
    write_labelme(
        tmp_path / "me/a.json", *((n, [b.tolist(), a.tolist()], {"shape_type": "rectangle"}) for n, a, b in plants)
    )
    write_labelimg(tmp_path / "img/a.xml", *((n, *a, *b) for n, a, b in plants))
    write_yolo(
        tmp_path / "yolo/a.txt", *((NAMES.index(n), [*(a + b) / 2 / size, *(b - a) / size]) for n, a, b in plants)
    )
    (tmp_path / "yolo/classes.txt").write_text("crop\nweed\n")
    write_coco(
        tmp_path / "coco/all.json", [(n, {"bbox": [*a.tolist(), *(b - a).tolist()]}) for n, a, b in plants], seed % 2
    )
    read = [ingest(photo(tmp_path / kind / "a.png").parent, cache) for kind in ("me", "img", "yolo", "coco")]
    for images in read:
        assert named_boxes(images) == [(n, *a, *b) for n, a, b in plants]
        assert (images.labels(0) == read[0].labels(0)).all()
    assert [images.kind for images in read] == ["areas", "boxes", "boxes", "boxes"]


@pytest.mark.parametrize("seed", range(4))
def test_outlines_are_the_same_in_every_format(tmp_path, cache, seed):
    rng, size = np.random.default_rng(seed), np.array([WIDTH, HEIGHT])
    plants = [(name, rng.integers(0, size, (5, 2))) for name in NAMES]
    write_labelme(tmp_path / "me/a.json", *((name, points.tolist()) for name, points in plants))
    write_yolo(
        tmp_path / "yolo/labels/a.txt", *((NAMES.index(name), (points / size).ravel()) for name, points in plants)
    )
    (tmp_path / "yolo/data.yaml").write_text("names: {0: crop, 1: weed}")
    write_coco(tmp_path / "coco/all.json", [(name, {"segmentation": [p.ravel().tolist()]}) for name, p in plants])
    for path in ("me/a.png", "yolo/images/a.png", "coco/a.png"):
        photo(tmp_path / path)
    first, *others = (ingest(tmp_path / kind, cache) for kind in ("me", "yolo", "coco"))
    assert set(first.labels(0).flat) == {0, 1, 2}
    for images in others:
        assert (images.labels(0) == first.labels(0)).all()
        assert named_boxes(images) == named_boxes(first)


@pytest.mark.parametrize("packed", [True, False])
def test_cocos_run_length_masks(tmp_path, cache, packed):
    mask = np.zeros((HEIGHT, WIDTH), np.uint8, order="F")
    mask[5:20, 30:50] = mask[10:12, 50:70] = 1
    changes = np.flatnonzero(np.diff(mask.ravel("F"))) + 1
    counts = rle.encode(mask)["counts"].decode() if packed else np.diff([0, *changes, mask.size]).tolist()
    write_coco(
        tmp_path / "a/coco.json", [("weed", {"iscrowd": 1, "segmentation": {"size": mask.shape, "counts": counts}})]
    )
    images = ingest(photo(tmp_path / "a/a.png").parent, cache)
    assert (images.labels(0) == mask).all()
    assert named_boxes(images) == [("weed", 30, 5, 70, 20)]


def test_coco_files_find_their_own_images(tmp_path, cache):
    for seed, (part, label) in enumerate((("train2017", "weed"), ("val2017", "crop"))):
        photo(tmp_path / part / "a.png", seed)
        write_coco(
            tmp_path / f"annotations/instances_{part}.json",
            [(label, {"bbox": [1, 1, 9, 9]})],
            file_name="C:\\old\\a.png",
        )
    images = ingest(tmp_path, cache)
    assert [named_boxes(images, index)[0][0] for index in range(2)] == ["weed", "crop"]


def test_labelimg_as_users_have_it(tmp_path, cache):
    photo(tmp_path / "pictures/a.JPG"), photo(tmp_path / "pictures/b.jpg", 1), photo(tmp_path / "pictures/c.jpg", 2)
    boxes = ("Weed ", 30.5, 20.25, 10, 4), ("weed", 80, -5, 120, 30), ("weed", 40, 40, 50, 50, 1), ("weed", 5, 5, 5, 9)
    write_labelimg(tmp_path / "my xml/a.xml", *boxes, size=(0, 0))
    write_labelimg(tmp_path / "my xml/b.xml")
    images = ingest(tmp_path, cache)
    assert images.boxes(0).as_rows().tolist() == [
        [10, 4, 30.5, 20.25, 1, 0],
        [80, 0, 96, 30, 1, 0],
        [40, 40, 50, 50, 1, 1],
    ]
    assert images.labels(0)[45, 45] == IGNORE
    assert not len(images.boxes(1).classes)
    assert list(images.about.left_out.values()) == ["no label file"]
    assert "1 × box left out" in images.about.notes[0]
    assert len(cut_plants(images)) == 2


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_box_files_as_windows_saves_them(tmp_path, cache, encoding):
    files = [
        write_labelimg(tmp_path / "img/a.xml", ("épi", 0, 0, 48, 32)),
        write_yolo(tmp_path / "yolo/a.txt", (0, [0.25, 0.25, 0.5, 0.5])),
    ]
    (names := tmp_path / "yolo/Classes.TXT").write_text("épi\n", "utf-8")
    for path in (*files, names):
        path.write_text(path.read_text("utf-8"), encoding, newline="\r\n")
    for path in files:
        assert named_boxes(ingest(photo(path.with_suffix(".png")).parent, cache)) == [("épi", 0, 0, 48, 32)]


def test_in_yolo_an_image_with_no_file_is_bare_ground(tmp_path, cache):
    photo(tmp_path / "images/train/a.png"), photo(tmp_path / "images/train/b.png", 1)
    write_yolo(tmp_path / "labels/train/a.txt", (1, [0.5, 0.5, 0.2, 0.2]))
    (tmp_path / "data.yaml").write_text("names: [crop, weed]")
    (tmp_path / "README.txt").write_text("Our field.")
    images = ingest(tmp_path, cache)
    assert [len(images.boxes(index).classes) for index in range(len(images))] == [1, 0]
    assert not images.about.left_out


def test_renamed_yolo_classes_are_not_served_from_the_cache(tmp_path, cache):
    write_yolo(photo(tmp_path / "a.png").with_suffix(".txt"), (0, [0.5, 0.5, 0.2, 0.2]), (1, [0.2, 0.2, 0.2, 0.2]))
    for names in (NAMES, NAMES[::-1]):
        (tmp_path / "classes.txt").write_text("\n".join(names))
        assert [box[0] for box in named_boxes(ingest(tmp_path, cache))] == names


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.xml", "<annotation><size><width>5</width><height>5</height></size></annotation>", "drawn on 5×5"),
        ("a.xml", "<annotation><object><name>weed</name></object></annotation>", "xmin: Field required"),
        ("a.xml", "<annotation><obj", "cannot be read as a LabelImg file"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY x "weed">]><annotation>&x;</annotation>', "EntitiesForbidden"),
        ("a.txt", "0 0.5 0.5 0.1 0.1", "no classes.txt"),
        (
            "all.json",
            '{"images": [], "annotations": [{"image_id": 1, "category_id": 7}], "categories": []}',
            "category 7",
        ),
    ],
)
def test_a_bad_box_file_is_named_with_its_cause(tmp_path, cache, name, content, cause):
    (photo(tmp_path / "source/a.png").parent / name).write_text(content)
    with pytest.raises(BadFilesError, match=f"{name}: .*{cause}"):
        ingest(tmp_path / "source", cache)


@pytest.mark.parametrize(
    ("line", "cause"), [("0 48 32 10 10", "in fractions"), ("2 0.5 0.5 0.1 0.1", "only 2 are named")]
)
def test_a_bad_yolo_line(tmp_path, cache, line, cause):
    photo(tmp_path / "a.png").with_suffix(".txt").write_text(line)
    (tmp_path / "classes.txt").write_text("crop\nweed")
    with pytest.raises(BadFilesError, match=cause):
        ingest(tmp_path, cache)


def test_outlines_win_over_boxes_of_the_same_image(tmp_path, cache):
    write_labelme(photo(tmp_path / "a.png").with_suffix(".json"), ("weed", square(0, 0, 9)))
    write_labelimg(tmp_path / "a.xml", ("other", 20, 20, 40, 40))
    images = ingest(tmp_path, cache)
    assert (images.kind, named_boxes(images)) == ("areas", [("weed", 0, 0, 9, 9)])
    write_labelimg(photo(tmp_path / "b.png", 1).with_suffix(".xml"), ("weed", 20, 20, 40, 40))
    assert ingest(tmp_path, cache).outlined().about.left_out["b"] == "it has only boxes"


def test_droneweeds_later_stage_is_the_test_set(tmp_path, cache):
    for seed, folder in enumerate(("MAIZE_1_atriplex", "MAIZE_2_atriplex", "TOMATO_1_cyperus")):
        write_labelimg(photo(tmp_path / folder / "t.jpg", seed).with_suffix(".xml"), (folder[8:], 1, 1, 20, 20))
    table = ingest(tmp_path, cache).table
    assert (table["split"] == "test").tolist() == table["separate"].tolist() == [False, True, False]


def test_a_folder_per_class_with_species_in_groups(tmp_path, cache):
    for seed, folder in enumerate(("train/Charlock", "train/fat hen", "test/Black-grass", "train/background")):
        photo(tmp_path / folder / "a.jpg", seed)
    (tmp_path / "dataset.yml").write_text(
        "classes:\n  broadleaf: {includes: [charlock, Fat Hen]}\n  grass: {includes: Black-grass}"
    )
    plants = cut_plants(ingest(tmp_path, cache, whole_images=True))
    found = {name: plants.about.classes[plants.labels(i)[0, 0] - 1].name for i, name in enumerate(plants.table["name"])}
    assert found == {
        "train/Charlock/a": "broadleaf",
        "train/fat hen/a": "broadleaf",
        "test/Black-grass/a": "grass",
        "train/background/a": "soil",
    }
    with pytest.raises(DataError, match="no labelled images"):
        ingest(tmp_path, cache)


def test_labelmes_flags_label_whole_images(tmp_path, cache):
    for seed, flags in enumerate(({"dock": True, "rye": False}, {"dock": False, "rye": True}, {"dock": False})):
        write_labelme(photo(tmp_path / f"{seed}.png", seed).with_suffix(".json"), flags=flags)
    images = ingest(tmp_path, cache, whole_images=True)
    assert (images.kind, images.stack("counts").argmax(1).tolist()) == ("tag", [1, 2])
    assert list(images.about.left_out.values()) == ["it has 0 flags set, not one"]


def test_plants_are_cut_from_their_boxes_and_soil_from_unlabelled_ground(tmp_path, cache):
    pixels = soil(HEIGHT, WIDTH)
    pixels[10:30, 20:35] = (0, 255, 0)
    write_labelimg(write_image(tmp_path / "train/a.png", pixels).with_suffix(".xml"), ("weed", 20, 10, 35, 30))
    plants = cut_plants(ingest(tmp_path, cache), soil=True)
    assert [plant.name for plant in plants.about.classes] == ["weed", "soil"]
    assert (plants[0][0] == pixels[10:30, 20:35]).all()
    assert plants[1][0].shape == (20, 15, 3)
    assert not (plants[1][0] == (0, 255, 0)).all(2).any()
    assert plants.table["split"].tolist() == ["train", "train"]


@needs_shared
def test_soys_two_formats_agree(cache):
    boxes, outlines = (ingest(SHARED / "data/soy" / name, cache) for name in ("early", "early.coco.json"))
    assert len(boxes) == len(outlines) == 131
    for index in range(0, 131, 10):
        assert boxes.boxes(index).as_rows() == pytest.approx(outlines.boxes(index).as_rows(), abs=1.01)


def test_a_plant_on_a_seam_is_taught_in_the_tile_that_has_most_of_it():
    tiles = [Annotation((64, 64), shapes=(box("weed", (left, 10, left + 40, 50)),), is_tile=True) for left in (29, -35)]
    assert [tile.boxes([PlantClass(name="weed")]).as_rows().tolist() for tile in tiles] == [
        [[29, 10, 64, 50, 1, 0]],
        [[0, 10, 5, 50, 1, 1]],
    ]


@pytest.mark.parametrize("seed", range(4))
def test_outlines_on_the_map_are_those_on_a_photo(tmp_path, cache, seed):
    rng = np.random.default_rng(seed)
    plants = [(name, shapely.MultiPoint(rng.integers(0, (WIDTH, HEIGHT), (9, 2))).convex_hull) for name in NAMES]
    write_labelme(tmp_path / "me/a.json", *((name, list(area.exterior.coords)[:-1]) for name, area in plants))
    drawn = ingest(photo(tmp_path / "me/a.png").parent, cache)
    placed = gpd.GeoSeries([area for _, area in plants], crs=UTM).affine_transform(UTM_GRID.to_shapely())
    gpd.GeoDataFrame({"label": NAMES}, geometry=placed).to_crs(4326).to_file(tmp_path / "field.geojson")
    mapped = ingest(write_raster(tmp_path / "field.tif", soil(HEIGHT, WIDTH)), cache)
    assert (mapped.labels(0) % IGNORE == drawn.labels(0)).all()
    assert named_boxes(mapped) == named_boxes(drawn)
