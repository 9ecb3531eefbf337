"""This module builds the tables that compare things: the papers' arms, and exported files with their original."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from weedsight.metrics.saliency import NAMES
from weedsight.reports.page import Scores, Section
from weedsight.reports.scores import SALIENCY_TITLES, with_interval

if TYPE_CHECKING:
    from weedsight.export.checking import Export

COSTS = {"parameters": "Parameters", "megabytes": "MB", "gflop": "GFLOP", "milliseconds": "Latency (ms)"}
COST = "Size is that of float32 weights. FLOP and latency are for one image, in PyTorch on one core of this machine."


def swnet_sections(tables: Mapping[str, Sequence[str]], arms: Mapping[str, Scores]) -> list[Section]:
    sections = []
    header = ["Arm", "Steps", "Weed IoU", "Weeds found", *SALIENCY_TITLES]
    for title, names in tables.items():
        scored = {name: arms[name] for name in names if "test" in arms[name]}
        rows = [
            [n, a["steps"], with_interval(a["test"], "weed_iou"), *(a["test"][k] for k in ("weeds_found", *NAMES))]
            for n, a in scored.items()
        ]
        skipped = [f"{name} was left out: {arms[name]['skipped']}" for name in names if name not in scored]
        shown = [(arm["worst"][0][0], f"{name}, on its worst image") for name, arm in scored.items()]
        sections.append(Section(title, skipped, header, rows, shown))
    return sections


def gan_arms_section(part: str, arms: Mapping[str, Scores]) -> Section:
    main, title, by_class = ("macro_f1", "macro F1", "f1") if part == "classifier" else ("map", "mAP", "ap")
    classes = list(next(iter(arms.values()))["test"][by_class])
    rows = [
        [name, arm["steps"], arm["val"][main], with_interval(arm["test"], main), *arm["test"][by_class].values()]
        for name, arm in arms.items()
    ]
    text = (
        "Copies also bring more steps, and more sizes. The GAN is worth only what its arms gain over both controls: "
        "the originals with as many steps, and bicubic copies. Each arm is one seed, so small differences mean little."
    )
    return Section(f"The {part}", [text], ["Arm", "Steps", f"Val. {title}", f"Test {title}", *classes], rows)


def few_shot_section(arms: Mapping[str, Scores]) -> Section:
    first = next(iter(arms.values()))
    header = ["Arm", "mIoU", "Pixel accuracy", "Macro mAP", *first["test"]["iou"], "Steps", "Prior's mIoU on leaves"]
    rows = []
    for name, arm in arms.items():
        overall = [arm["test"][key] for key in ("miou", "accuracy", "macro_map")]
        rows.append([name, *overall, *arm["test"]["iou"].values(), arm["steps"], arm["prior_miou"]])
    text = "Test scores, with each class's IoU. A step of MAML is a whole episode."
    return Section(f"{first['patches']} training patches", [text], header, rows)


def cost_section(cost: Scores) -> Section:
    return Section("Size and speed", [COST], list(COSTS.values()), [[cost[key] for key in COSTS]])


def networks_section(arms: Mapping[str, Scores]) -> Section:
    rows = []
    for name, arm in arms.items():
        training: list[object] = [None] * 4
        if "test" in arm:
            pretrained = "yes" if arm["pretrained"] else "no"
            training = [with_interval(arm["test"], "accuracy"), arm["test"]["macro_f1"], arm["steps"], pretrained]
        rows.append([name, *training, arm["side"], *(arm[key] for key in COSTS)])
    header = ["Network", "Accuracy", "Macro F1", "Steps", "Pretrained", "Input", *COSTS.values()]
    return Section("Networks", [COST], header, rows)


def export_section(files: Sequence["Export"], source: str, by_itself: bool) -> Section:
    text = (
        f"Each file and the original were scored on the held-out images of {source}, in one pass each. "
        "What is lost is the larger fall, in the main score or in the share of weeds found."
    )
    if by_itself:
        text = (
            f"Each file was compared with the original's own predictions on {source}. These figures show no accuracy."
        )
    rows = [(f.file, f.megabytes, f.score, f.original, f.exported, f.lost, "yes" if f.kept else "no") for f in files]
    return Section("Files", [text], ["File", "MB", "Main score", "Original", "Exported", "Lost", "Kept"], rows)
