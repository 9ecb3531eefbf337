import cv2
import numpy as np
import pytest
import torch

from support import parameters
from weedsight.data.sampling.augment import mix, motion_blur
from weedsight.data.sampling.crops import Crops, WholeImages
from weedsight.data.sampling.settings import AugmentSettings

AUGMENT = parameters().swnet.augment


def painted(labels, bands=5):
    """An image whose every band shows its labels."""
    return np.dstack([labels.astype(np.uint16) * 1000] * bands), labels


@pytest.mark.parametrize("warp", [0, 1])
def test_crops_move_image_and_labels_alike_and_favour_rare_classes(warp):
    labels = cv2.circle(np.zeros((900, 700), np.uint8), (300, 400), 200, 2, -1)
    labels[800:812, 40:52] = 1
    crops = Crops([painted(labels)], np.bincount(labels.ravel())[None], (64, 64), AugmentSettings(warp=warp, zoom=1.4))
    images, masks = crops.batch(0, 300, seed=0)
    assert (np.round(images[..., 4] / 1000) == masks).mean() > (0.99 if warp else 0.999999)
    assert (masks == 1).any((1, 2)).mean() == pytest.approx(1 / 3, abs=0.1)


def test_whole_images_come_once_an_epoch():
    sampler = WholeImages([painted(np.full((50, 70), number, np.uint8)) for number in range(6)], 32)
    seen = np.concatenate([sampler.batch(step, 4, seed=0)[1][:, 0, 0] for step in range(3)])
    assert sorted(seen[:6]) == sorted(seen[6:]) == list(range(6))


@pytest.mark.parametrize(("splice", "paste"), [(1, 0), (0, 1)])
def test_mixing_puts_weeds_beside_crops_with_their_labels(splice, paste):
    labels = torch.zeros(2, 64, 64, dtype=torch.uint8)
    labels[0, ::2], labels[1, :, ::2] = 1, 2
    images = labels[:, None].float().repeat(1, 3, 1, 1)
    mix(images, labels, AUGMENT.model_copy(update={"splice": splice, "paste": paste}), np.random.default_rng(0))
    assert all(set(label.unique().tolist()) == {0, 1, 2} for label in labels)
    assert torch.equal(images[:, 1], labels.float())


@pytest.mark.parametrize("seed", range(4))
def test_motion_blur_moves_no_plant_off_its_label(seed):
    spot = torch.zeros(1, 41, 41)
    spot[0, 20, 20] = 1
    blurred = motion_blur(spot, np.random.default_rng(seed))
    assert blurred.max() < 0.7
    torch.testing.assert_close((blurred.sum(), blurred), (spot.sum(), blurred.flip(1, 2)))
