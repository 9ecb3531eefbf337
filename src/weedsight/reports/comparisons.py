"""This module builds the tables that compare things: the papers' arms, and exported files with their original."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from weedsight.metrics.saliency import NAMES
from weedsight.reports.page import Decision, Scores, Section
from weedsight.reports.scores import SALIENCY_TITLES, explained, score_title, with_interval

if TYPE_CHECKING:
    from weedsight.export.checking import Export

COSTS = {"parameters": "Parameters", "megabytes": "MB", "gflop": "GFLOP", "milliseconds": "Latency (ms)"}
COST = "Size is that of float32 weights. FLOP and latency are for one image, in PyTorch on one core of this machine."


def comparison_decision(test: Scores) -> Decision:
    """Name the leading arm of each table. `test` holds the arms' scores, or tables of those."""
    verdicts, rests_on = [], []
    for title, arms in ({"": test} if any(map(_main_score, test.values())) else test).items():
        scored = [
            (arm[key], name, key) for name, arm in arms.items() if isinstance(arm, dict) and (key := _main_score(arm))
        ]
        if not scored:
            continue
        (best, leader, key), *others = sorted(scored, reverse=True)
        where = f" with {title} patches" if title.isdigit() else f" for the {title}" * bool(title)
        least = (arms[leader].get(f"{key}_interval") or [None])[0]
        close = [name for score, name, _ in others if score >= (best if least is None else least)]
        verdicts.append(
            f"{leader} scores highest{where}" + f", but not clearly above {', '.join(close)}" * bool(close) + "."
        )
        runner_up = "".join(f", against {score:.3f} for {name}" for score, name, _ in others[:1])
        rests_on.append(f"Test {score_title(key)}{where}: {with_interval(arms[leader], key)}{runner_up}.")
    rests_on.append("Each arm is one seed on one split, so small differences mean little.")
    step = "No model was kept. Repeat this with another `seed`, and train with the settings of an arm that leads again."
    return Decision(" ".join(verdicts) or "No arm has a test score.", rests_on, step)


def _main_score(arm: Scores) -> str | None:
    return next((key for key in ("weed_iou", "map", "macro_f1") if isinstance(arm.get(key), float)), None)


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
    return [*sections, Section("What the scores mean", [explained(["weed_iou", "weeds_found", *NAMES])])]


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
    return Section(
        f"The {part}", [text, explained([main])], ["Arm", "Steps", f"Val. {title}", f"Test {title}", *classes], rows
    )


def few_shot_section(arms: Mapping[str, Scores]) -> Section:
    first = next(iter(arms.values()))
    header = [
        "Arm",
        "Weed IoU",
        "mIoU",
        "Pixel accuracy",
        "Macro mAP",
        *first["test"]["iou"],
        "Steps",
        "Prior's mIoU on leaves",
    ]
    rows, keys = [], ("weed_iou", "miou", "accuracy", "macro_map")
    for name, arm in arms.items():
        overall = [arm["test"][key] for key in keys]
        rows.append([name, *overall, *arm["test"]["iou"].values(), arm["steps"], arm["prior_miou"]])
    text = "Test scores, with each class's IoU. A step of MAML is a whole episode."
    return Section(f"{first['patches']} training patches", [text, explained(keys)], header, rows)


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
    return Section("Networks", [explained(["accuracy", "macro_f1"]), COST], header, rows)


def export_decision(files: Sequence[Export], most_loss: float, by_itself: bool) -> Decision:
    kept, refused = ([one.file for one in files if one.kept == is_kept] for is_kept in (True, False))
    verdict = f"Ready to use: {', '.join(kept)}." + f" Refused: {', '.join(refused)}." * bool(refused)
    against = (
        "the original's own predictions, which shows no accuracy" if by_itself else "the original, on labelled images"
    )
    rests_on = [f"Each file was compared with {against}.", f"One that loses more than {most_loss:g} is refused."]
    step = "Copy a file to the machine that will run it. It is no better than the model that it came from."
    return Decision(verdict, rests_on, step, "caution" if refused else "good")


def export_section(files: Sequence[Export], source: str, by_itself: bool) -> Section:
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
