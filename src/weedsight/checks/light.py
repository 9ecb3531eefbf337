"""An input's light and pixel size are checked here. A confident map from the wrong input is the worst result."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from weedsight.core.card import Card, Familiar, Range
from weedsight.data.imagery.light import measure

BRIGHTNESS, BALANCE, CONTRAST, COARSER = 2.0, 1.3, 3.0, 2.5
"""An input may pass the range of the training images by these factors."""


def light_profile(median: np.ndarray, std: np.ndarray) -> dict[str, np.ndarray]:
    """Profile (images, bands) fractions of full scale. Balance and contrast do not change with the exposure."""
    median = median.clip(min=1e-4)
    balance = median / np.exp(np.log(median).mean(1, keepdims=True))
    return {"brightness": median, "balance": balance, "contrast": std / median}


def light_ranges(depths: list[str], median: np.ndarray, std: np.ndarray) -> Familiar:
    profile = light_profile(median, std)
    ranges = {name: np.quantile(values, [0.05, 0.95], axis=0).T.tolist() for name, values in profile.items()}
    return Familiar(depths=depths, **ranges)


def light_doubts(
    card: Card, depths: Sequence[str], median: np.ndarray, std: np.ndarray, pixel_size: float | None
) -> list[str]:
    """Say how an input is unlike the training images. `median` and `std` are (samples, bands), in model units."""
    doubts = []
    if card.pixel_size and pixel_size and pixel_size > COARSER * card.pixel_size:
        input_mm, model_mm = pixel_size * 1000, card.pixel_size * 1000
        doubts.append(f"its pixels are {input_mm:.3g} mm wide, but the model's {model_mm:.3g} mm")
    samples = light_profile(median / card.scales, std / card.scales)
    profile = {name: np.median(values, axis=0) for name, values in samples.items()}
    familiar = card.familiar
    for index, band in enumerate(card.bands):
        low, high = np.multiply(familiar.brightness[index], band.scale)
        if _outside(profile["brightness"][index], familiar.brightness[index], BRIGHTNESS):
            cause = f"the brightness of its {band.name} band is {np.median(median[:, index]):.4g}"
            cause += f", but the model knows {low:.4g} to {high:.4g}"
            if depths[index] != familiar.depths[index]:
                cause += f" (its scale differs: {depths[index]}, not {familiar.depths[index]}; "
                cause += "state its full-scale value as `scale` in its .yml file)"
            doubts.append(cause)
        elif _outside(profile["contrast"][index], familiar.contrast[index], CONTRAST):
            doubts.append(f"the contrast of its {band.name} band is unlike any that the model knows")
    balances = zip(card.band_names, profile["balance"], familiar.balance, strict=True)
    odd = ", ".join(name for name, balance, known in balances if _outside(balance, known, BALANCE))
    if odd and not doubts:
        doubts.append(f"the brightness of {odd} against its other bands is unlike the model's; are bands swapped?")
    return doubts


def doubts_about_images(
    card: Card, images: Sequence[np.ndarray], pixel_size: float | None, seen: Sequence[np.ndarray] = ()
) -> list[str]:
    """Return the `light_doubts` of (H, W, bands) images, measured on the pixels of each that were `seen`."""
    _, std, median, _ = np.stack([measure(image, valid) for image, valid in zip_longest(images, seen)], 1)
    if sum(image[..., 0].size for image in images) < 128**2:  # So little ground may be all soil, or all leaf.
        std = std * np.nan
    return light_doubts(card, [images[0].dtype.name] * len(card.bands), median, std, pixel_size)


def _outside(value: float, known: Range, factor: float) -> bool:
    return value < known[0] / factor or value > known[1] * factor
