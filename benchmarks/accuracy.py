"""Test scores on the real sets, with default parameters. usage: accuracy.py OUTPUT [RUN ...]"""

import sys
from pathlib import Path

from yardsticks import kedro, shared

RUNS = {
    "cwfid": ("cwfid", {}),
    "cwfid-15-minutes": ("cwfid", {"minutes": 15}),
    "potato-uav": ("potato-uav", {}),
    "weednet": ("weednet", {}),
}

output, *names = sys.argv[1:]
for name in names or RUNS:
    data, parameters = RUNS[name]
    run = kedro("swnet", source=shared(f"data/{data}"), output=Path(output, name).resolve(), **parameters)
    for network, scores in (("best", run["metrics"]["test"]), ("fast", run["metrics"]["fast"]["test"])):
        low, high = scores["weed_iou_interval"]
        print(
            f"{name}, {network}: weed IoU {scores['weed_iou']:.3f} ({low:.3f} to {high:.3f}), "
            f"mIoU {scores['miou']:.3f}, weeds found {scores['weeds_found']:.3f}"
        )
    print(f"{name}: {run['seconds'] / 60:.1f} minutes in all; the model is {run['Model']}")
