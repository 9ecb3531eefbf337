from itertools import product

import numpy as np
import pytest

from support import soil, write_image
from weedsight.data.sampling import keypoints
from weedsight.data.sampling.settings import SplitSettings
from weedsight.data.sampling.splits import split
from weedsight.data.sources.ingest import ingest
from weedsight.errors import DataError

SETTINGS = SplitSettings(val=0.15, test=0.2, most_lost=0.33)


@pytest.fixture
def add(tmp_path):
    def add(name, pixels, value=1):
        mask = np.zeros(pixels.shape[:2], np.uint8)
        mask[:20, :20] = value
        write_image(tmp_path / f"{name}.jpg", np.ascontiguousarray(pixels))
        write_image(tmp_path / f"{name}_mask.png", mask)

    return add


def sides(manifest):
    return dict(zip(manifest.table["name"], manifest.table["split"], strict=True))


def test_groups_stay_whole_and_the_seed_decides(tmp_path, cache, add):
    for video, frame in product(range(10), range(3)):
        add(f"video{video}_frame{frame}", soil(64, 64, [video, frame]))
    (tmp_path / "dataset.yml").write_text("group: '^(.*)_frame'")
    images = ingest(tmp_path, cache)
    result = sides(split(images, SETTINGS, 0))
    assert len(result) == 30
    assert all(len({result[f"video{video}_frame{frame}"] for frame in range(3)}) == 1 for video in range(10))
    assert result == sides(split(images, SETTINGS, 0)) != sides(split(images, SETTINGS, 1))


@pytest.mark.parametrize("seed", range(3))
def test_a_rare_class_is_in_every_set(tmp_path, cache, add, seed):
    for number in range(30):
        add(f"photo{number}", soil(64, 64, number), 2 if number < 4 else 1)
    (tmp_path / "dataset.yml").write_text("classes: {common: {role: weed}, rare: {role: weed}}")
    result = split(ingest(tmp_path, cache), SETTINGS, seed)
    assert all(result.part(name).stack("counts")[:, 2].any() for name in ("train", "val", "test"))


def test_adjoining_tiles_go_by_blocks(tmp_path, cache, add):
    for column, row in product(range(10), range(8)):
        add(f"tile_{column}_{row}", soil(64, 64, [column, row]))
    result = sides(split(ingest(tmp_path, cache), SETTINGS, 0))
    for column, row in product(range(10), range(8)):
        neighbours = [result.get(f"tile_{column + x}_{row + y}") for x, y in ((0, 1), (1, 0), (0, -1), (-1, 0))]
        assert result[f"tile_{column}_{row}"] in neighbours


def test_copies_and_overlaps_of_test_images_leave_training(tmp_path, cache, add):
    ground = soil(400, 400, 99)
    add("test/original", ground[:256, :256])
    leaks = {"copy": ground[:256, :256], "mirrored": ground[:256, 255::-1], "turned": np.rot90(ground[:256, :256])}
    for name, pixels in (leaks | {"shifted": ground[90:346, 70:326] * 0.8}).items():
        add(f"train/{name}", pixels.astype(np.uint8))
    for number in range(14):
        add(f"train/other{number}", soil(256, 256, number))
    result = split(ingest(tmp_path, cache), SETTINGS, 0)
    assert set(result.about.left_out) == {"train/copy", "train/mirrored", "train/turned", "train/shifted"}
    assert all("test/original" in why for why in result.about.left_out.values())
    assert list(result.part("test").table["name"]) == ["test/original"]


@pytest.mark.parametrize("block", [7, 1 << 16])
def test_keypoints_match_as_if_all_pairs_were_compared(monkeypatch, block):
    monkeypatch.setattr(keypoints, "_BLOCK", block)
    rng = np.random.default_rng(0)
    code = rng.integers(0, 2**32, (60, 8), np.uint32).repeat(5, 0)
    code[:, 3] ^= rng.choice(np.array([0, 1, 0xFFFFF], np.uint32), len(code))  # 19 or 20 other bits are too many.
    rng.shuffle(code)
    image, mirrored = np.sort(rng.choice([0, 2, 3, 7], len(code))), rng.random(len(code)) < 0.5
    found = list(keypoints.matches_by_image(keypoints.Keypoints(image, None, code, mirrored)))
    is_close = np.bitwise_count(code[:, None] ^ code).sum(2) <= 1
    expected = np.nonzero(is_close & (image[:, None] < image) & ~mirrored[:, None])
    np.testing.assert_array_equal(np.hstack(found), expected)
    assert [set(image[first]) for first, _ in found] == [{0}, {2}, {3}, set()]


def test_blank_images_have_no_keypoints_to_match(tmp_path, cache, add):
    for number in range(6):
        add(f"photo{number}", np.full((64, 64, 3), 20 * number + 20, np.uint8))
    images = ingest(tmp_path, cache)
    assert [len(split(images, SETTINGS, 0)) for _ in ("detected", "cached")] == [6, 6]


def test_a_split_like_weeds_bananas_is_made_again_by_block(tmp_path, cache, add):
    side, stride, rng = 256, 75, np.random.default_rng(0)
    ground, corners = soil(side + 11 * stride, side + 13 * stride), {}
    for number, (row, column) in zip(rng.permutation(168), product(range(12), range(14)), strict=True):
        name = f"{rng.choice(['train', 'val', 'test'], p=[0.8, 0.1, 0.1])}/patch_{number:04d}"
        corners[name] = top, left = row * stride, column * stride
        add(name, ground[top : top + side, left : left + side])
    result = split(ingest(tmp_path, cache), SETTINGS, 0)
    assert "split again by block" in result.about.warnings[0]
    covered = {name: np.zeros(ground.shape[:2], bool) for name in ("train", "val", "test")}
    for name, set_name in sides(result).items():
        top, left = corners[name]
        covered[set_name][top : top + side, left : left + side] = True
    assert sum(covered.values()).max() == 1
    assert len(result.part("train")) > 40
    assert len(result.about.leaking) == len(result.about.left_out)


def test_what_a_base_model_learned_is_not_drawn_for_testing(tmp_path, cache, add):
    for number in range(20):
        add(f"photo{number}", soil(64, 64, number))
    images = ingest(tmp_path, cache)
    learned = list(images.table["digest"][:8])
    assert not split(images, SETTINGS, 0, learned).part("test").table["digest"].isin(learned).any()


def test_too_few_images_are_refused(tmp_path, cache, add):
    for number in range(2):
        add(f"photo{number}", soil(64, 64, number))
    with pytest.raises(DataError, match="too few to split"):
        split(ingest(tmp_path, cache), SETTINGS, 0)
