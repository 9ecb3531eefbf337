"""The augment stage adds upscaled copies of the training images, by the GAN, a user's checkpoint or interpolation."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import torch
from safetensors.torch import load_file
from tqdm.auto import tqdm

from weedsight.core.bands import RGB, Band
from weedsight.core.files import file_fingerprint, fingerprint
from weedsight.core.hardware import autocast, best_device, keep_freed_memory
from weedsight.data.imagery.photos import resized
from weedsight.data.sources.cache import cache_derived
from weedsight.data.sources.manifest import Manifest
from weedsight.engine.tiling import padded, spans
from weedsight.errors import ModelError
from weedsight.methods.gan.training import RECORD, WEIGHTS, Gan
from weedsight.methods.recipes import RestorerRecipe

TILE, FACE_SIDE = 768, 512


@dataclass(frozen=True)
class Upscaler:
    """An upscaler's `restore` resizes (H, W, bands) values from 0 to 1. `key` covers all that its results depend on."""

    key: str
    restore: Callable[[np.ndarray, tuple[int, int]], np.ndarray]


def _bicubic(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return resized(image, size, cv2.INTER_CUBIC)


BICUBIC = Upscaler("bicubic", _bicubic)


def upscaler(recipe: RestorerRecipe, folder: Path, bands: Sequence[str]) -> Upscaler:
    """Load the recipe's upscaler. `folder` holds the trained GAN, where the recipe asks for one."""
    if recipe.method == "bicubic":
        return BICUBIC
    keep_freed_memory()
    if recipe.checkpoint:
        return _from_checkpoint(recipe.checkpoint, bands)
    record = json.loads((folder / RECORD).read_bytes())
    gan = Gan([Band(**band) for band in record["bands"]], record["widths"]).to(best_device()).eval()
    gan.load_state_dict(load_file(folder / WEIGHTS))

    def restore(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        torch.manual_seed(0)  # The decoder adds noise.
        with autocast(best_device()):
            return _by_tiles(gan.answer, _bicubic(image, size), TILE, 1)

    return Upscaler(file_fingerprint(folder / WEIGHTS), restore)


def _from_checkpoint(path: Path, bands: Sequence[str]) -> Upscaler:
    import spandrel

    if tuple(bands[:3]) != RGB:
        raise ModelError(f"{path} restores colour photos, but the source has {', '.join(bands)}. Leave it out.")
    try:
        model = spandrel.ModelLoader(best_device()).load_from_file(path).eval()
    except Exception as error:  # Each file format and architecture fails in its own way.
        cause = f"{type(error).__name__}: {error}"
        raise ModelError(f"{path} is no checkpoint that spandrel can load ({cause}).") from error
    if not isinstance(model, spandrel.ImageModelDescriptor) or model.input_channels != 3:
        raise ModelError(f"{path} is no model that restores colour photos.")

    def on_faces(image: torch.Tensor) -> torch.Tensor:
        """Run GFPGAN, which takes one size, with its channels first in memory, and values from -1 to 1."""
        square = torch.nn.functional.interpolate(image.contiguous(), FACE_SIDE, mode="bicubic") * 2 - 1
        return torch.nn.functional.interpolate((model.model(square)[0] + 1) / 2, image.shape[2:], mode="area")

    def restore(image: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        torch.manual_seed(0)
        result = _bicubic(image, size).copy()  # Bands beyond colour stay interpolated.
        if model.purpose == "FaceSR":
            result[..., :3] = _by_tiles(on_faces, result[..., :3], FACE_SIDE, 1)
        else:
            result[..., :3] = _bicubic(_by_tiles(model, image[..., :3], TILE // 2, model.scale), size)
        return result

    return Upscaler(file_fingerprint(path), restore)


def _by_tiles(network: Callable[[torch.Tensor], torch.Tensor], image: np.ndarray, tile: int, scale: int) -> np.ndarray:
    """Run a network on an image tile by tile. `scale` is how much the network itself upscales."""
    result = np.empty((image.shape[0] * scale, image.shape[1] * scale, image.shape[2]), np.float32)
    for rows, columns in product(*(spans(length, tile) for length in image.shape[:2])):
        seen, *parts = zip(rows, columns, strict=True)
        kept, inner = ([slice(span.start * scale, span.stop * scale) for span in part] for part in parts)
        with torch.inference_mode():
            answer = network(torch.tensor(padded(image[seen]), device=best_device())[None].permute(0, 3, 1, 2))
        result[*kept] = answer[0].permute(1, 2, 0).float().cpu().numpy()[*inner]
    return result


def with_copies(images: Manifest, upscaler: Upscaler, scales: Sequence[int]) -> Manifest:
    """Add a copy of each training image at each scale, with its labels scaled alike. `enlarged` gives that scale."""
    train, tables = images.part("train"), [images.table.assign(enlarged=0)]
    for scale in scales:
        table = train.table.assign(enlarged=scale, name=train.table["name"] + f" ×{scale}")
        table["entry"] = [fingerprint(entry, upscaler.key, scale, images.about.scales) for entry in table["entry"]]
        for index, entry in enumerate(tqdm(table["entry"], f"Copies ×{scale}", mininterval=1)):
            cache_derived(images.cache / entry, partial(_copy, train, index, upscaler, scale))
        table[["width", "height"]] *= scale
        table["counts"] = (train.stack("counts") * scale**2).tolist()
        tables.append(table.assign(pixel_size=table["pixel_size"] / scale))
    return replace(images, table=pd.concat(tables, ignore_index=True))


def _copy(images: Manifest, index: int, upscaler: Upscaler, scale: int) -> dict[str, np.ndarray]:
    pixels, full = images.array(index, "pixels"), np.array(images.about.scales, np.float32)
    restored = upscaler.restore(pixels / full, (pixels.shape[1] * scale, len(pixels) * scale)) * full
    if pixels.dtype.kind == "u":
        restored = restored.round().clip(0, np.iinfo(pixels.dtype).max)
    arrays = {"pixels": restored.astype(pixels.dtype)}
    if images.table["kind"].iat[index] != "tag":
        arrays["labels"] = images.labels(index).repeat(scale, 0).repeat(scale, 1)
    if (plants := images.plants(index)) is not None:
        arrays["plants"] = plants.repeat(scale, 0).repeat(scale, 1)
        arrays["boxes"] = (boxes := images.boxes(index))._replace(corners=boxes.corners * scale).as_rows()
    return arrays
