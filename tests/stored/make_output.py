"""Archives a whole `output` folder of the installed release: two models, a map, a prescription and the MLflow store.

Run it in an empty folder, with that release installed. Never replace an archive: each stands for what users have saved.
"""

import shutil
from importlib import import_module
from importlib.util import find_spec

import weedsight

sample = import_module("weedsight.sample" if find_spec("weedsight.sample") else "weedsight.data.sample")
sample.write_photos.__defaults__ = {"train": 5, "val": 4, "test": 5}, 96
sample.write_field.__defaults__ = ((256, 384),)
network = {"encoder": "test_resnet", "widths": [8, 8], "detail": 8}
training = {"pretrained": False, "steps": 300, "validations": 1, "rate": 0.01, "encoder_rate": 0.01}
recipe = {"crop": 64, "flips": False, "light": None, "network": network, "training": training}
weedsight.run(swnet=recipe, rate=150)
weedsight.run("swnet", swnet=recipe)
shutil.make_archive(f"output-{weedsight.__version__}", "xztar", "data", owner="farm", group="farm")
