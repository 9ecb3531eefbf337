"""What users' own scripts would do: the peers of bench.py. usage: plain.py JOB ARGUMENTS

They use float32 and eager PyTorch, and write no report, check no input and keep no record.
"""

import json
import random
import sys
from pathlib import Path

import cv2
import numpy as np


def read(path):
    """A photo, its mask, and each plant's box and class."""
    pixels, plants = cv2.imread(path), []
    mask = np.zeros(pixels.shape[:2], np.uint8)
    for shape in json.loads(path.with_suffix(".json").read_bytes())["shapes"]:
        points, kind = np.array(shape["points"], np.int32), 1 if shape["label"] == "weed" else 2
        cv2.fillPoly(mask, [points], kind)
        plants.append((*cv2.boundingRect(points), kind))
    return pixels, mask, plants


def tensor(images):
    import torch

    return torch.from_numpy(np.stack(images)).permute(0, 3, 1, 2) / 255


def unet():
    import segmentation_models_pytorch as smp

    return smp.Unet("resnet18", encoder_weights=None, classes=3).eval()


def segmented(network, pixels):
    """In windows, as a large photo needs."""
    import torch

    classes = np.empty(pixels.shape[:2], np.uint8)
    for top in range(0, pixels.shape[0], 1408):
        for left in range(0, pixels.shape[1], 1408):
            part = pixels[top : top + 1408, left : left + 1408]
            whole = np.pad(part, [(0, -part.shape[0] % 32), (0, -part.shape[1] % 32), (0, 0)])
            with torch.inference_mode():
                found = network(tensor([whole]))[0].max(0).indices
            classes[top : top + 1408, left : left + 1408] = found[: part.shape[0], : part.shape[1]]
    return classes


def fit(network, steps, loss):
    import torch

    optimiser = torch.optim.AdamW(network.train().parameters(), 1e-4)
    for _ in range(int(steps)):
        loss().backward()
        optimiser.step()
        optimiser.zero_grad()
    network.eval()


def sets(source):
    """To learn from, and the 35% that are scored once."""
    photos = [read(path) for path in sorted(Path(source).glob("*.jpg"))]
    return photos[: len(photos) * 65 // 100], photos[len(photos) * 65 // 100 :]


def train_segmenter(source, steps, batch):
    import torch

    network, (train, held_out) = unet(), sets(source)

    def loss():
        pixels, masks, _ = zip(*random.choices(train, k=int(batch)), strict=True)
        logits = network(tensor(pixels)[..., :256, :256])
        return torch.nn.functional.cross_entropy(logits, torch.from_numpy(np.stack(masks))[:, :256, :256].long())

    fit(network, steps, loss)
    print(np.mean([segmented(network, pixels) == mask for pixels, mask, _ in held_out]))


def train_classifier(source, steps, batch, name):
    import timm
    import torch

    network = timm.create_model(name, num_classes=3)
    train, held_out = (
        [(pixels[y : y + h, x : x + w], kind) for pixels, _, plants in part for x, y, w, h, kind in plants]
        for part in sets(source)
    )

    def loss(plants):
        logits = network(tensor([cv2.resize(pixels, (160, 160)) for pixels, _ in plants]))
        return torch.nn.functional.cross_entropy(logits, torch.tensor([kind for _, kind in plants]))

    fit(network, steps, lambda: loss(random.choices(train, k=int(batch))))
    with torch.inference_mode():
        print([loss(held_out[start : start + 32]) for start in range(0, len(held_out), 32)])


def train_both(source, steps):
    """A classifier as `uav` has it, and DETR."""
    import torch
    from transformers import DetrForObjectDetection

    train_classifier(source, steps, 16, "convnext_tiny")
    network, (train, held_out) = DetrForObjectDetection.from_pretrained("facebook/detr-resnet-50"), sets(source)

    def loss():
        pixels, _, plants = zip(*random.choices(train, k=4), strict=True)
        rows = [torch.tensor([(x + w / 2, y + h / 2, w, h, kind) for x, y, w, h, kind in own]) for own in plants]
        labels = [{"boxes": own[:, :4] / len(pixels[0]), "class_labels": own[:, 4].long()} for own in rows]
        return network(tensor(pixels), labels=labels).loss

    fit(network, steps, loss)
    with torch.inference_mode():
        print([network(tensor([pixels])).logits.max() for pixels, *_ in held_out])


def predict(source, folder):
    network, source = unet(), Path(source)
    for path in source.glob("*.jpg") if source.is_dir() else [source]:
        cv2.imwrite(Path(folder, f"{path.stem}.png"), segmented(network, cv2.imread(path)))


def evaluate(source, networks=1):
    for network in [unet() for _ in range(int(networks))]:
        counts = np.zeros(9, int)
        for pixels, mask, _ in map(read, Path(source).glob("*.jpg")):
            counts += np.bincount((mask * 3 + segmented(network, pixels)).ravel(), minlength=9)
        print(counts)


def export(folder):
    import torch

    torch.onnx.export(unet(), (torch.rand(1, 3, 320, 320),), Path(folder, "model.onnx"))


def tiles(field, folder):
    import rasterio
    from rasterio.windows import Window

    with rasterio.open(field) as file:
        for top in range(0, file.height, 1024):
            for left in range(0, file.width, 1024):
                pixels, name = file.read(window=(window := Window(left, top, 1024, 1024))), f"{left}_{top}"
                grid = {"height": pixels.shape[1], "width": pixels.shape[2], "transform": file.window_transform(window)}
                with rasterio.open(Path(folder, f"{name}.tif"), "w", compress="deflate", **file.meta | grid) as tile:
                    tile.write(pixels)
                cv2.imwrite(Path(folder, f"{name}.png"), np.dstack(pixels[2::-1]))


def prescribe(plants, folder):
    """One Shapefile of the cells within 10 cm of a weed."""
    import geopandas as gpd
    import rasterio.features

    west, south, east, north = (ground := gpd.read_file(plants, layer="seen")).total_bounds
    weeds, grid = (
        gpd.read_file(plants, layer="plants").query("role == 'weed'"),
        rasterio.Affine(0.25, 0, west, 0, -0.25, north),
    )
    shape = int((north - south) * 4) + 1, int((east - west) * 4) + 1
    cells = rasterio.features.rasterize(weeds.buffer(0.1), shape, transform=grid, all_touched=True, dtype="uint8")
    zones = [
        {"geometry": zone, "properties": {"RATE": on * 200}}
        for zone, on in rasterio.features.shapes(cells, transform=grid)
    ]
    gpd.GeoDataFrame.from_features(zones, ground.crs).to_crs(4326).to_file(Path(folder, "zones.shp"))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
