import base64
import io

import cv2
import numpy as np
import pytest
from PIL import Image

from support import square, write_image, write_labelme
from weedsight.core.classes import IGNORE, PlantClass
from weedsight.data.labels.formats.labelme import read_labelme
from weedsight.data.labels.masks import read_mask
from weedsight.errors import DataError

CLASSES = [PlantClass(name="weed", role="weed"), PlantClass(name="Maïs", role="crop")]
COLOURS, VALUES = {(255, 0, 0): 1, (0, 255, 0): 2}, {1: 1, 2: 2}
TABLE = np.array([(0, 0, 0), (255, 0, 0), (0, 255, 0)], np.uint8)
LABELS = cv2.circle(cv2.circle(np.zeros((96, 128), np.uint8), (40, 40), 22, 1, -1), (95, 60), 18, 2, -1)


@pytest.fixture
def painted(tmp_path):
    return lambda *shapes: read_labelme(write_labelme(tmp_path / "a.json", *shapes)).annotation((40, 30)).paint(CLASSES)


@pytest.mark.parametrize(
    ("points", "kind"),
    [
        ([[5, 4], [15, 14]], "rectangle"),
        ([[15, 4], [5, 14]], "rectangle"),
        (square(5, 4, 10), "rectangle"),
        (square(5, 4, 10), "oriented_rectangle"),
        (square(5, 4, 10), None),
        (square(5, 4, 10), "Polygon "),
    ],
)
def test_every_way_to_draw_a_square_is_the_same(painted, points, kind):
    expected = np.zeros((30, 40))
    expected[4:15, 5:16] = 1
    np.testing.assert_array_equal(painted(("weed", points, {"shape_type": kind}))[0], expected)


def test_an_unknown_shape_is_never_background(painted):
    with pytest.raises(DataError, match="'spline' is none of"):
        painted(("weed", square(5, 4, 10), {"shape_type": "spline"}))


def test_circle_is_centre_and_rim(painted):
    labels, _ = painted(("weed", [[20, 15], [26, 23]], {"shape_type": "circle"}))
    assert labels.sum() == pytest.approx(np.pi * 10.5**2, rel=0.03)


def test_mask_shape_is_pasted_at_its_corner(painted):
    png = io.BytesIO()
    Image.fromarray(np.eye(5, dtype=np.uint8)).save(png, "PNG")
    labels, _ = painted(
        ("weed", [[7, 3], [11, 7]], {"shape_type": "mask", "mask": base64.b64encode(png.getvalue()).decode()})
    )
    assert np.argwhere(labels).tolist() == [[3 + n, 7 + n] for n in range(5)]


def test_shapes_are_painted_in_order_with_holes_and_ignored_pixels(painted):
    labels, _ = painted(
        ("Weed ", square(0, 0, 20)),
        ("mai\u0308s", square(10, 10, 15)),
        ("_background_", square(2, 2, 2)),
        ("__ignore__", square(30, 0, 5)),
    )
    assert [labels[0, 0], labels[15, 15], labels[3, 3], labels[2, 32]] == [1, 2, 0, IGNORE]


def test_a_group_id_makes_one_plant_even_if_it_is_zero(painted):
    _, plants = painted(
        *(("weed", square(8 * n, 0, 4), {"group_id": group}) for n, group in enumerate([0, 0, None, None]))
    )
    assert plants[2, 2::8][:4].tolist() == [1, 1, 2, 3]


def test_shapes_without_area_are_counted_and_the_rest_kept(tmp_path):
    flat = [("weed", [[1, 1]], {"shape_type": "point"}), ("weed", [[1, 1], [9, 9]], {"shape_type": "line"})]
    flat += [("weed", [[1, 1], [9, 9]]), ("weed", [[1, 1], [1, 9]], {"shape_type": "rectangle"})]
    annotation = read_labelme(write_labelme(tmp_path / "a.json", *flat, ("weed", square(0, 0, 5)))).annotation((9, 9))
    assert annotation.skipped == {"point": 1, "line": 1, "polygon": 1, "rectangle": 1}
    assert len(annotation.shapes) == 1


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_labelme_as_windows_saves_it(tmp_path, encoding):
    path = write_labelme(tmp_path / "a.json", ("weed", square(0, 0, 5)))
    path.write_bytes(path.read_text().encode(encoding))
    assert read_labelme(path).shapes[0].points[2].tolist() == [5, 5]


@pytest.mark.parametrize(("value", "depth"), [(1, np.uint8), (255, np.uint8), (1, np.uint16), (65535, np.uint16)])
def test_binary_masks_are_the_same_mask(tmp_path, value, depth):
    path = write_image(tmp_path / "m.png", ((LABELS > 0) * value).astype(depth))
    np.testing.assert_array_equal(read_mask(path, {}, {1: 1}).mask, LABELS > 0)


def test_a_jpeg_mask_does_not_grow(tmp_path):
    path = write_image(tmp_path / "m.jpg", (LABELS > 0).astype(np.uint8) * 255, cv2.IMWRITE_JPEG_QUALITY, 70)
    np.testing.assert_array_equal(read_mask(path, {}, {1: 1}).mask, LABELS > 0)


@pytest.mark.parametrize("form", ["index", "index in colour", "colour", "own palette", "other palette", "transparent"])
def test_class_masks_are_the_same_mask(tmp_path, form):
    pixels = {"index in colour": np.dstack([LABELS] * 3), "colour": TABLE[LABELS]}.get(form, LABELS)
    if form == "transparent":
        pixels = np.array([(9, 9, 9, 0), (255, 0, 0, 255), (0, 255, 0, 255)], np.uint8)[LABELS]
    image = Image.fromarray(np.array([0, 2, 1], np.uint8)[LABELS] if form == "own palette" else pixels)
    if "palette" in form:
        image.putpalette(TABLE[[0, 2, 1]].ravel() if form == "own palette" else [0, 0, 0, 128, 0, 0, 0, 128, 0])
    image.save(tmp_path / "m.png")
    np.testing.assert_array_equal(read_mask(tmp_path / "m.png", COLOURS, VALUES).mask, LABELS)


@pytest.mark.parametrize("values", [{1: 1}, VALUES])
def test_255_beside_indices_is_ignored(tmp_path, values):
    pixels = np.where(LABELS == 2, IGNORE, LABELS).astype(np.uint8)
    np.testing.assert_array_equal(read_mask(write_image(tmp_path / "m.png", pixels), {}, values).mask, pixels)


def test_a_soft_rim_is_ignored(tmp_path):
    mask = read_mask(write_image(tmp_path / "m.png", cv2.GaussianBlur(TABLE[LABELS], (3, 3), 0)), COLOURS, VALUES).mask
    assert 0 < (mask == IGNORE).mean() < 0.08
    np.testing.assert_array_equal(mask[mask != IGNORE], LABELS[mask != IGNORE])


def test_an_unlisted_colour_or_value_is_named_with_its_share(tmp_path):
    share = f"{(LABELS == 2).mean():.2%}"
    with pytest.raises(DataError, match=rf"colour \[0, 255, 0\] covers {share}"):
        read_mask(write_image(tmp_path / "m.png", TABLE[LABELS]), {(255, 0, 0): 1}, {1: 1})
    with pytest.raises(DataError, match=f"value 2 covers {share}"):
        read_mask(write_image(tmp_path / "m.png", LABELS), {}, {1: 1})


def test_an_unlisted_colour_of_thin_grass_is_no_rim(tmp_path):
    pixels = cv2.line(TABLE[LABELS].copy(), (5, 90), (120, 85), (0, 0, 255), 2)
    with pytest.raises(DataError, match=r"colour \[0, 0, 255\]"):
        read_mask(write_image(tmp_path / "m.png", pixels), COLOURS, VALUES)


def test_a_compacted_grey_palette_keeps_its_values(tmp_path):
    image = Image.fromarray((LABELS == 2).astype(np.uint8))
    image.putpalette([0, 0, 0, 2, 2, 2])
    image.save(tmp_path / "m.png")
    np.testing.assert_array_equal(read_mask(tmp_path / "m.png", {}, VALUES).mask, (LABELS == 2) * 2)
