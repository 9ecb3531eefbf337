"""Adds this release's model format to the stored models: a tiny one of each kind, with what it answers.

Run it when the format changes, and never replace an archive: each stands for what users have saved.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

sys.path.insert(0, str(Path(__file__).parents[1]))
from support import NETWORK_KINDS, card_of, soil
from weedsight.core.card import FORMAT, SavedModel
from weedsight.engine.torch_runtime import TorchRuntime
from weedsight.models import networks

DETR = {"encoder_layers": 1, "decoder_layers": 1, "d_model": 32, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8}
SWNET = {"encoder": "test_resnet", "widths": (8, 8, 8), "residuals": 1, "norm": "batch", "gates": "local", "detail": 4}
KINDS = {
    "swnet": ("segment", SWNET, None),
    "baseline": ("segment", {"name": "linknet", "encoder": "test_resnet"}, None),
    "fcn": ("segment", {"widths": (8,) * 6}, None),
    "tiny": ("segment", {"width": 8}, None),
    "dense_ccnn": ("segment", {"hidden": 4}, None),
    "ccnn": ("classify", {"hidden": 2}, 256),
    "timm": ("classify", {"encoder": "test_resnet", "stride": 16}, 64),
    "pyramid": ("detect", {"encoder": "test_resnet", "width": 8}, None),
    "detr": ("detect", {"encoder": "test_resnet", "queries": 5, "options": DETR}, 64),
}

with tempfile.TemporaryDirectory() as scratch:
    for kind in NETWORK_KINDS:
        task, settings, resize = KINDS[kind]
        card = card_of(task, {"kind": kind, **settings}, resize=resize)
        torch.manual_seed(0)
        model, network = SavedModel(Path(scratch, kind), card, kind), networks.build(card, "best")
        for weight in network.parameters():  # Weights of a few values pack small.
            weight.data = weight.sign() * (weight.abs() > weight.abs().median() * 1.5) * weight.abs().max() + 0.0
        pixels = np.stack(
            [soil(64, 64, seed).repeat((resize or 64) // 64, 0).repeat((resize or 64) // 64, 1) for seed in (0, 1)]
        )
        torch.optim.swa_utils.update_bn([torch.tensor(pixels).permute(0, 3, 1, 2) / 255], network)
        model.folder.mkdir()
        card.write(model.folder)
        networks.save(network, model.weights("best"))
        answer = TorchRuntime(network, card, torch.device("cpu"), exact=True)(pixels[:1])
        np.savez(model.folder / "expected.npz", pixels=pixels[:1], answer=answer)
    shutil.make_archive(str(Path(__file__).with_name(f"format-{FORMAT}")), "xztar", scratch, owner="root", group="root")
