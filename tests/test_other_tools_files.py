"""Labels, folders and rasters as other tools write them. Each gives its right result, or a message with the mend."""

import json
import re
import zipfile

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import shapely
from PIL import Image
from rasterio.enums import ColorInterp
from rasterio.windows import Window
from test_label_formats import named_boxes, photo, write_coco, write_yolo

from painted import DOCK, GRASS, PIXEL, Field
from support import UTM, UTM_GRID, parameters, soil, square, write_image, write_labelme, write_raster
from weedsight.core.classes import IGNORE
from weedsight.data.labels.vectors import read_polygons
from weedsight.data.sampling.splits import split
from weedsight.data.sources.description import describe
from weedsight.data.sources.flights import fields_in, open_field
from weedsight.data.sources.ingest import ingest
from weedsight.errors import BadFilesError, DataError, ParameterError, PrescriptionError

TWO, MIDDLE = "classes: {weed: {role: weed}, crop: {role: crop}}", (0, [0.5, 0.5, 0.25, 0.25])


def text(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content, "utf-8")
    return path


def mask(path, *values, shape=(64, 96)):
    """A patch of 100 pixels for each value."""
    pixels = np.zeros((*shape, *np.shape(values[0])), np.uint8)
    for number, value in enumerate(values):
        pixels[10:20, 10 + 20 * number : 20 + 20 * number] = value
    return write_image(path, pixels)


def plants(images):
    return dict(zip(images.table["name"], images.stack("counts")[:, 1:].tolist(), strict=True))


@pytest.mark.parametrize(("shape", "points"), [([1, 2], [0.55, 0.45]), ([2, 3], [0.5, 0.5, 2, 0, 0, 0])])
@pytest.mark.parametrize("name", ["data.yaml", "dataset.yaml", "my weeds.yml"])
def test_key_points_leave_a_box_whatever_ultralytics_file_is_called(tmp_path, cache, shape, points, name):
    photo(tmp_path / "images/a.jpg"), write_yolo(tmp_path / "labels/a.txt", (0, MIDDLE[1] + points))
    text(tmp_path / name, f"path: .\ntrain: images\nkpt_shape: {shape}\nnames:\n  0: weed\n")
    text(tmp_path / "args.yaml", "epochs: 3")
    images = ingest(tmp_path, cache)
    assert (images.kind, named_boxes(images)) == ("boxes", [("weed", 36, 24, 60, 40)])


def test_oriented_boxes_are_boxes_also_where_one_is_upright(tmp_path, cache):
    text(tmp_path / "classes.txt", "weed")
    for seed, corners in enumerate(([(48, 12), (68, 32), (58, 42), (38, 22)], square(10, 10, 20))):
        write_yolo(photo(tmp_path / f"{seed}.png", seed).with_suffix(".txt"), (0, np.divide(corners, (96, 64)).ravel()))
    images = ingest(tmp_path, cache)
    assert (set(images.table["kind"]), named_boxes(images)) == ({"boxes"}, [("weed", 38, 12, 68, 42)])


BOX = "<bndbox><xmin>12</xmin><ymin>20</ymin><xmax>52</xmax><ymax>28</ymax></bndbox>"
TURNED = {
    "a.xml": f"{BOX}<attributes><attribute><name>rotation</name><value>90</value></attribute></attributes>",
    "A.xml": "<robndbox><cx>32</cx><cy>24</cy><w>40</w><h>8</h><angle>1.57079633</angle></robndbox>",
}


def voc(path, inner):
    return text(path, f"<annotation><object><name>weed</name>{inner}</object></annotation>")


def cvat(path, *shapes, subset=""):
    image = f'<image id="0" name="frames/a.jpg" subset="{subset}" width="96" height="64">{"".join(shapes)}</image>'
    return text(path, f"<annotations><version>1.1</version><meta/>{image}</annotations>")


def test_a_turned_box_covers_what_its_tool_shows(tmp_path, cache):
    write_coco(tmp_path / "0/x.json", [("weed", {"bbox": [12, 20, 40, 8], "attributes": {"rotation": 90}})], 1, "a.jpg")
    cvat(tmp_path / "1/annotations.xml", '<box label="weed" xtl="12" ytl="20" xbr="52" ybr="28" rotation="270"/>')
    for number, (name, inner) in enumerate(TURNED.items(), 2):
        voc(tmp_path / f"{number}/{name}", inner)
    for number in range(4):
        assert named_boxes(ingest(photo(tmp_path / f"{number}/a.jpg").parent, cache)) == [("weed", 28, 4, 36, 44)]


def test_a_polygon_is_the_same_in_each_dialect(tmp_path, cache):
    write_labelme(tmp_path / "0/a.json", ("weed", [[10, 10], [20, 10], [10, 20]]))
    write_coco(
        tmp_path / "1/x.json", [("weed", {"segmentation": [10, 10, 20, 10, 10, 20], "bbox": [10] * 4})], 1, "a.jpg"
    )
    voc(
        tmp_path / "2/a.xml",
        f"{BOX}<polygon><x1>10</x1><y1>10</y1><x2>20</x2><y2>10</y2><x3>10</x3><y3>20</y3></polygon>",
    )
    corners = "".join(f"<pt><x>{x}</x><y>{y}</y></pt>" for x, y in ((10, 10), (20, 10), (10, 20)))
    voc(tmp_path / "3/a.xml", f"<polygon><username>x</username>{corners}</polygon>")
    cvat(
        tmp_path / "4/x.xml",
        '<polygon label="weed" points="10,10;20,10;10,20"/>',
        '<points label="weed" points="1,1"/>',
    )
    first, *others = (ingest(photo(tmp_path / f"{number}/a.jpg").parent, cache) for number in range(5))
    assert plants(first) == {"a": [66]}
    assert all(one.kind == "areas" and (one.labels(0) == first.labels(0)).all() for one in others)


def test_cvats_masks_ellipses_subsets_and_tracks(tmp_path, cache):
    shapes = '<mask label="crop" rle="1, 3, 2" left="5" top="7" width="3" height="2"/>'
    shapes += '<ellipse label="weed" cx="50" cy="30" rx="20" ry="5" rotation="90"/>'
    images = ingest(cvat(photo(tmp_path / "a/a.jpg").with_name("annotations.xml"), shapes, subset="Validation"), cache)
    assert np.argwhere(images.labels(0) == 1).tolist() == [[7, 6], [7, 7], [8, 5]]
    assert (named_boxes(images)[1], images.table["split"][0]) == (("weed", 45, 10, 55, 50), "val")
    text(photo(tmp_path / "b/a.jpg").with_name("annotations.xml"), "<annotations><track/></annotations>")
    with pytest.raises(BadFilesError, match="tracks of a video"):
        ingest(tmp_path / "b", cache)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda file: file["images"].append({"id": 1, "file_name": "b.png"}), "several images have the id 1"),
        (lambda file: file["categories"].append({"id": 3, "name": "dock"}), "several categories have the id 3"),
        (lambda file: file["annotations"][0].update(bbox=[9, 9, 5, 5, 30]), "five numbers"),
        (lambda file: file["images"][0].update(width=64, height=96), "EXIF rotation, remove that tag"),
        (lambda file: file["annotations"][0].update(segmentation={"size": [64, 96], "counts": "a"}), "does not fit"),
    ],
)
def test_what_coco_leaves_open_is_refused_by_name(tmp_path, cache, change, cause):
    change(content := json.loads(write_coco(tmp_path / "x.json", [("weed", {"bbox": [1, 1, 9, 9]})]).read_bytes()))
    text(photo(tmp_path / "a.png").with_name("x.json"), json.dumps(content))
    with pytest.raises(BadFilesError, match=cause):
        ingest(tmp_path, cache)


def test_a_label_with_no_image_is_never_passed_over_while_an_image_is_taught_as_bare(tmp_path, cache):
    for seed, name in enumerate(("plot1", "plot#2")):
        (
            photo(tmp_path / f"images/{name}.jpg", seed),
            write_yolo(tmp_path / f"labels/{name.replace('#', '_')}.txt", MIDDLE),
        )
    text(tmp_path / "classes.txt", "weed"), text(tmp_path / "notes.txt", "2 fields, flown in May")
    with pytest.raises(BadFilesError, match=r"plot_2\.txt: no image has its name, while 'plot#2\.jpg'"):
        ingest(tmp_path, cache)
    text(tmp_path / "dataset.yml", r"pair: '(\d+)$'")
    photo(tmp_path / "images/not yet labelled/plot3.jpg", 2)
    images = ingest(tmp_path, cache)
    assert (plants(images), [*images.about.left_out.values()]) == ({"plot#2": [425], "plot1": [425]}, ["no label file"])


@pytest.mark.parametrize(
    ("image", "labels", "part"),
    [
        ("Images/a.jpg", "Plant_Masks/a_mask.png", None),
        ("raw images/a.jpg", "SegmentationClass/a.png", None),
        ("images/001_image.png", "annotations/001_annotation.png", None),
        ("train_images/a.jpg", "train_masks/a.png", "train"),
        ("img_dir/val/a.jpg", "ann_dir/val/a.png", "val"),
        ("Test Set/img/a.jpg", "Test Set/Ground Truth/a.jpg.png", "test"),
        ("labelled_masks/images/a.jpg", "labelled_masks/masks/a.png", None),
        ("test weeds/mayImages/a.jpg", "test weeds/mayLabels/a.png", None),
    ],
)
def test_masks_and_splits_are_known_by_the_words_of_their_folders(tmp_path, cache, image, labels, part):
    photo(tmp_path / image), mask(tmp_path / labels, 1, 2), text(tmp_path / "dataset.yml", TWO)
    images = ingest(tmp_path, cache)
    assert ([*plants(images).values()], images.table["split"][0], images.about.left_out) == ([[100, 100]], part, {})


def test_the_split_of_each_exporter_is_kept(tmp_path, cache):
    for seed, subset in enumerate(("Train", "Validation", "Test")):
        write_yolo(photo(tmp_path / f"cvat/obj_{subset}_data/{seed}.jpg", seed).with_suffix(".txt"), MIDDLE)
        voc(tmp_path / f"voc/Annotations/{seed}.xml", BOX), photo(tmp_path / f"voc/JPEGImages/{seed}.jpg", seed)
        text(tmp_path / f"voc/ImageSets/Main/{subset.lower()}.txt", f"{seed}\n")
        write_coco(tmp_path / f"coco/annotations/instances_{subset}2017.json", [], 1, f"{seed}.jpg")
        photo(tmp_path / f"coco/images/{seed}.jpg", seed)
    text(tmp_path / "cvat/obj.names", "weed")
    for exporter in ("cvat", "voc", "coco"):
        table = ingest(tmp_path / exporter, cache).table
        assert table.sort_values("name", key=lambda names: names.str[-1])["split"].tolist() == ["train", "val", "test"]


@pytest.mark.parametrize("count", [8, 20])
def test_a_source_that_is_all_in_a_folder_named_test_is_split_with_enough_to_promote_on(tmp_path, cache, count):
    for seed in range(count):
        photo(tmp_path / f"test/{seed}.png", seed), mask(tmp_path / f"test/{seed}_mask.png", 1)
    images = split(ingest(tmp_path, cache), parameters().split, 0)
    assert (
        images.table["split"].value_counts().to_dict()
        == {8: {"train": 5, "test": 2, "val": 1}, 20: {"train": 12, "test": 5, "val": 3}}[count]
    )
    assert "no images are for training" in " ".join(images.about.warnings)


def test_files_that_do_not_pair_are_shown_and_the_mend_works(tmp_path, cache):
    (
        photo(tmp_path / "images/IMG_001.png"),
        mask(tmp_path / "masks/001-final.png", 1),
        mask(tmp_path / "gt/001-old.png", 1, 1),
    )
    with pytest.raises(DataError) as caught:
        ingest(tmp_path, cache)
    assert all(part in str(caught.value) for part in ("IMG_001.png", "001-", "pair: "))
    text(tmp_path / "dataset.yml", r"pair: '\d+'")
    with pytest.raises(BadFilesError, match=r"labels the same image.*labels: FOLDER"):
        ingest(tmp_path, cache)
    text(tmp_path / "dataset.yml", "pair: '\\d+'\nlabels: masks")
    assert plants(ingest(tmp_path, cache)) == {"IMG_001": [100]}


def test_bands_are_brought_to_the_grid_of_the_masks(tmp_path, cache):
    (
        write_image(tmp_path / "red/a.png", soil(70, 104)[..., 0]),
        write_image(tmp_path / "nir/a.png", nir := soil(64, 96)[..., 0]),
    )
    images = ingest(mask(tmp_path / "masks/a.png", 255).parents[1], cache)
    assert (plants(images), images.about.bands) == ({"a": [100]}, ["red", "nir"])
    np.testing.assert_array_equal(images[0][0][..., 1], nir)


@pytest.mark.parametrize("values", [(1, 2, 3), ((255, 0, 0), (0, 200, 30), (9, 9, 200))])
def test_one_cause_is_told_once_with_a_dataset_yml_that_works(tmp_path, cache, values):
    for seed in range(20):
        photo(tmp_path / f"images/{seed}.png", seed), mask(tmp_path / f"masks/{seed}.png", *values[: 2 + seed % 2])
    with pytest.raises(BadFilesError, match="20 files, such as") as caught:
        ingest(tmp_path, cache)
    assert len(str(caught.value).splitlines()) == 7
    text(tmp_path / "dataset.yml", "classes:" + str(caught.value).partition("classes:")[2].replace("?", "weed"))
    assert sorted(ingest(tmp_path, cache).stack("counts")[:, 1:].sum(0)) == [1000, 2000, 2000]


def test_missing_class_names_and_unknown_labels_are_each_one_line(tmp_path, cache):
    for seed in range(9):
        write_yolo(photo(tmp_path / f"{seed}.png", seed).with_suffix(".txt"), (seed % 3, MIDDLE[1]))
    with pytest.raises(BadFilesError, match=r"1 problem to mend:\n  9 files, such as .*no classes\.txt"):
        ingest(tmp_path, cache)
    text(tmp_path / "classes.txt", "weed\nno: 1\nrye"), text(tmp_path / "dataset.yml", "classes: {weed: {role: weed}}")
    with pytest.raises(BadFilesError, match="1 problem") as caught:
        ingest(tmp_path, cache)
    text(tmp_path / "dataset.yml", "classes:" + str(caught.value).partition("\nclasses:")[2].replace("?", "crop"))
    assert [plant.name for plant in ingest(tmp_path, cache).about.classes] == ["weed", "no: 1", "rye"]


def on_map(path, *shapes, **columns):
    placed = gpd.GeoSeries(shapes, crs=UTM).affine_transform(UTM_GRID.to_shapely())
    gpd.GeoDataFrame(columns, geometry=placed).to_file(path)
    return path


CORNERS = shapely.box(10, 10, 20, 20), shapely.box(100, 100, 110, 110)


@pytest.mark.parametrize(("name", "world"), [("field.tif", "field.tfw"), ("field.png", "field.pgw")])
def test_a_world_file_and_a_prj_place_a_flight(tmp_path, cache, name, world):
    Image.fromarray(soil(128, 128)).save(tmp_path / name)
    text(tmp_path / world, "0.005\n0\n0\n-0.005\n500000.0025\n5499999.9975\n")
    text(tmp_path / "field.prj", rasterio.CRS.from_string(UTM).to_wkt(version="WKT1_ESRI"))
    spiked = shapely.GeometryCollection([CORNERS[1], shapely.LineString([(110, 100), (120, 100)])])
    on_map(tmp_path / "field.geojson", CORNERS[0], spiked, label=["weed", "weed"])
    images = ingest(tmp_path / name, cache)
    assert named_boxes(images) == [("weed", 10, 10, 20, 20), ("weed", 100, 100, 110, 110)]
    assert (images.about.pixel_size, fields_in(tmp_path)) == (pytest.approx(0.005, rel=0.001), [tmp_path / name])


def test_polygons_with_no_class_points_alone_and_a_blank_corner(tmp_path, cache):
    pixels = soil(128, 128)
    pixels[:64, 64:] = 255
    source = write_raster(tmp_path / "field.tif", pixels)
    on_map(tmp_path / "field.gpkg", *CORNERS, shapely.box(118, 70, 128, 80), id=[1, 2, 3])
    with pytest.raises(DataError, match=r"has no column `label`.*Add one"):
        ingest(source, cache)
    text(tmp_path / "field.yml", "classes: {dock: {role: weed}}")
    images = ingest(source, cache)
    assert ({box[0] for box in named_boxes(images)}, set(images.labels(0)[:64, 64:].flat)) == ({"dock"}, {IGNORE})
    on_map(tmp_path / "field.gpkg", *shapely.centroid(CORNERS), label=["dock"] * 2)
    with pytest.raises(DataError, match=r"holds only points.*`marks`"):
        ingest(source, cache)


@pytest.mark.parametrize("form", ["same grid", "no place", "coarser, of a part", "binary"])
def test_a_raster_labels_an_orthomosaic(tmp_path, cache, form):
    source, truth = write_raster(tmp_path / "field.tif", soil(128, 128)), np.zeros((128, 128), np.uint8)
    truth[10:20, 10:20], truth[40:60, 10:20], truth[100:] = 2, 1, IGNORE
    written = {
        "same grid": (truth, {"nodata": 0}),
        "no place": (truth, {"crs": None}),
        "coarser, of a part": (truth[:100:2, ::2], {"transform": UTM_GRID * rasterio.Affine.scale(2)}),
        "binary": ((truth == 2) * np.uint8(255), {}),
    }
    write_raster(tmp_path / "truth.tif", written[form][0], **written[form][1])
    text(tmp_path / "field.yml", "labels: truth.tif")
    if form == "binary":
        return np.testing.assert_array_equal(ingest(source, cache).labels(0), truth == 2)
    with pytest.raises(BadFilesError, match=r"(?s)index: 1.*index: 2"):
        ingest(source, cache)
    text(tmp_path / "field.yml", f"labels: truth.tif\n{TWO}")
    np.testing.assert_array_equal(ingest(source, cache).labels(0), truth)


def bands_of(source):
    with open_field(source, describe(source)) as field:
        return {name: band.item() for name, band in field.read(Window(2, 2, 1, 1))[0].items()}


@pytest.mark.parametrize("tags", [("blue", "green", "red"), ("nir", "red", "green"), ("blue", "green", "red", "nir")])
def test_bands_go_by_their_tags(tmp_path, tags):
    with rasterio.open(
        write_raster(tmp_path / "a.tif", np.full((8, 8, len(tags)), range(1, len(tags) + 1), np.uint16)), "r+"
    ) as file:
        file.colorinterp = [ColorInterp[tag] for tag in tags]
    assert bands_of(tmp_path / "a.tif") == dict(zip(tags, range(1, 5), strict=False))


def test_dji_terras_folder_has_all_five_bands_and_its_field_yml(tmp_path):
    write_raster(
        tmp_path / "result.tif", np.full((16, 16, 4), (1, 2, 3, 255), np.uint8), photometric="RGB", alpha="YES"
    )
    for value, band in enumerate(("Green", "Red", "RedEdge", "NIR"), 11):
        write_raster(
            tmp_path / f"result_{band}.tif",
            np.full((8, 8), value, np.float32),
            transform=UTM_GRID * rasterio.Affine.scale(2),
        )
    text(tmp_path / "field.yml", "scale: 100")
    assert bands_of(tmp_path) == {"blue": 3, "green": 11, "red": 12, "rededge": 13, "nir": 14}
    assert (describe(tmp_path).scale, fields_in(tmp_path)) == (100, [tmp_path])


def test_areas_in_a_zip_with_an_open_ring_or_in_a_local_system(tmp_path):
    on_map(tmp_path / "pond.shp", CORNERS[0])
    with zipfile.ZipFile(tmp_path / "pond.zip", "w") as archive:
        for path in [*tmp_path.glob("pond.[!z]*")]:
            archive.write(path, f"export/2026/{path.name}"), archive.writestr(f"__MACOSX/._{path.name}", "")
    assert read_polygons(tmp_path / "pond.zip", UTM).area.tolist() == pytest.approx([0.0025])
    ring = {"type": "Polygon", "coordinates": [[[9, 50], [9.1, 50], [9.1, 50.1], [9, 50.1]]]}
    file = {"type": "FeatureCollection", "features": [{"type": "Feature", "properties": {}, "geometry": ring}]}
    assert read_polygons(text(tmp_path / "open.geojson", json.dumps(file)), None)[0].equals(
        shapely.box(9, 50, 9.1, 50.1)
    )
    text(tmp_path / "pond.prj", 'LOCAL_CS["Site",UNIT["metre",1]]')
    with pytest.raises(DataError, match="local system"):
        read_polygons(tmp_path / "pond.shp", UTM)


def test_a_ditch_drawn_as_a_line_has_its_stated_width(model, tmp_path):
    field = Field(tmp_path, model)
    gpd.GeoSeries([shapely.LineString(field.degrees([(7, 0), (7, 14)]))], crs=4326).to_file(
        ditch := tmp_path / "ditch.gpkg"
    )
    with pytest.raises(DataError, match="no_spray_width"):
        field.prescribe(no_spray=ditch)
    assert field.rates(tmp_path / "narrow", [DOCK, GRASS], no_spray=ditch, no_spray_width=1) == [200, 200]
    assert field.rates(tmp_path / "wide", [DOCK, GRASS], no_spray=ditch, no_spray_width=2.5) == [0, 200]


def test_a_field_across_the_date_line_is_told_so(model, tmp_path):
    x, y = gpd.points_from_xy([180], [-17], crs=4326).to_crs(32760)[0].coords[0]
    with pytest.raises(PrescriptionError, match="180th meridian"):
        Field(tmp_path, model, ("EPSG:32760", rasterio.Affine(PIXEL, 0, x - 12, 0, -PIXEL, y))).prescribe()


def test_parameters_as_they_are_typed():
    assert [parameters(f"terminal={name}").terminal for name in ("MÜLLER", "Mu\u0308ller")] == ["mueller"] * 2
    with pytest.raises(ParameterError, match=re.escape("`!`")):
        parameters("output=weeds!")
