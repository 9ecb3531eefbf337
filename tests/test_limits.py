"""Input past a limit gets a quick refusal, and users' text stays text."""

import json
import resource
import subprocess
import sys
import zlib

import numpy as np
import pytest

from support import soil, square, write_image, write_labelme
from weedsight.data.sources.ingest import ingest
from weedsight.reports.data import data_report

READ = """
import sys; from pathlib import Path
from weedsight.errors import DataError; from weedsight.data.sources.ingest import ingest
for source in sorted(Path(sys.argv[1]).iterdir()):
    try: ingest(source, Path(sys.argv[2]))
    except DataError as error: print(source.name, " ".join(str(error).split()))
"""


def claiming(path, side):
    """A PNG file whose header claims a size."""
    content = bytearray(write_image(path, np.zeros((8, 8), np.uint8)).read_bytes())
    content[16:24] = side.to_bytes(4) * 2
    content[29:33] = zlib.crc32(content[12:29]).to_bytes(4)
    path.write_bytes(content)


def test_what_is_past_a_limit_is_refused_within_a_cap_on_memory_and_time(tmp_path):
    root = tmp_path / "sources"
    causes = {
        "corners": "limit is 100,000",
        "entities": "EntitiesForbidden",
        "mask": "exceeds limit",
        "nesting": "nested deeper",
        "photo": "250 megapixels",
        "size": "limit of 512 MB",
        "yaml": "nested too deeply",
    }
    for name in causes:
        write_image(root / name / "a.png", soil(32, 32))
    write_labelme(root / "corners/a.json", ("weed", [[n % 30, n % 29] for n in range(100_001)]))
    laughs = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
    (root / "entities/a.xml").write_text(f'<!DOCTYPE a [<!ENTITY e0 "ha">{laughs}]><annotation>&e10;</annotation>')
    claiming(root / "mask/a_mask.png", 30_000)
    (root / "nesting/a.json").write_text("[" * 200_000)
    claiming(write_labelme(root / "photo/a.json").with_suffix(".png"), 30_000)
    with (root / "size/a.json").open("wb") as file:
        file.truncate(4 << 30)
    (root / "yaml/dataset.yml").write_text("[" * 2000)

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2 << 30,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    lines = subprocess.check_output([sys.executable, "-c", READ, root, tmp_path / "cache"], preexec_fn=cap, text=True)
    said = dict(line.split(" ", 1) for line in lines.splitlines())
    for name, cause in causes.items():
        assert cause in said[name]


@pytest.mark.parametrize("kind", ["labelme", "coco"])
def test_a_path_in_a_label_file_reads_nothing_outside_the_source(tmp_path, cache, kind):
    outside = write_image(tmp_path / "private/b.png", soil(32, 32, 1))
    write_labelme(write_image(tmp_path / "source/a.png", soil(32, 32)).with_suffix(".json"), ("weed", square(0, 0, 9)))
    if kind == "labelme":
        write_labelme(tmp_path / "source/b.json", ("weed", square(0, 0, 9)), imagePath="../private/b.png")
    else:
        listed = {"images": [{"id": 1, "file_name": str(outside)}], "annotations": [], "categories": []}
        (tmp_path / "source/coco.json").write_text(json.dumps(listed))
    images = ingest(tmp_path / "source", cache)
    assert (len(images), list(images.about.left_out.values())) == (1, ["no image with its name"])


def test_names_stay_text_in_a_report(tmp_path, cache):
    for seed, part in enumerate(("train", "val", "test")):
        photo = write_image(tmp_path / part / "<img src=x>.png", soil(32, 32, seed))
        write_labelme(photo.with_suffix(".json"), ("../<script>{{7*7}}", square(0, 0, 9)))
    page = data_report(ingest(tmp_path, cache))
    assert "../&lt;script&gt;{{7*7}}" in page
    assert "<script>" not in page
    assert "<img src=x" not in page
