"""This section shows what the GAN does to plants that it never saw."""

from collections.abc import Mapping, Sequence

import numpy as np

from weedsight.data.imagery.display import as_rgb
from weedsight.methods.gan.scoring import Version
from weedsight.reports import pictures
from weedsight.reports.page import Section

SHOWN = 4
TEXT = (
    "Plants of the validation images, which the GAN never saw, against their originals. MSE is in 8-bit steps. "
    "Each picture has the originals above, the result in the middle, and the SSIM map below: dark is unlike."
)


def gan_section(originals: np.ndarray, versions: Mapping[str, Version], bands: Sequence[str]) -> Section:
    rows, shown = [], []
    for name, (crops, maps, scores) in versions.items():
        strips = [as_rgb(np.hstack([*part[:SHOWN]]), bands, white=originals.max()) for part in (originals, crops)]
        grey = (np.hstack(maps[:SHOWN]).mean(2, keepdims=True).clip(0, 1) * 255).astype(np.uint8)
        shown.append((pictures.encoded(np.vstack([*strips, grey.repeat(3, 2)]).repeat(2, 0).repeat(2, 1)), name))
        rows.append([name, f"{scores['mse']:.1f}", scores["ssim"]])
    return Section("GAN", [TEXT], ["", "MSE", "SSIM"], rows, shown)
