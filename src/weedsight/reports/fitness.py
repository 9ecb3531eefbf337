"""This module turns a model's scores into a decision: after training, and on other labelled images."""

from weedsight.checks.verdict import FIT_FOUND, FIT_SCORE, FIT_WEEDS, judged, least_share, verdict_on
from weedsight.core.card import Quality, SavedModel
from weedsight.core.classes import weed_indices
from weedsight.reports.page import TONES, Decision, Scores, counted, sentence
from weedsight.tasks.loading import task_of

RULE = (
    f"To be fit, it must surely find {FIT_FOUND:.0%} of {FIT_WEEDS} weeds or more, and reach {FIT_SCORE} in a score "
    "that also counts false weeds."
)
WORDS = {"fit": "is fit to spray by", "doubtful": "is doubtful to spray by", "unfit": "is unfit to spray by"}


def mapper_of(model: SavedModel) -> tuple[SavedModel, Quality]:
    """Return the network that `map` takes by default, which for a classifier is its dense form."""
    return (mapper := model.dense_form or model), mapper.quality(None, prefer_fast=True)


def scores_of_mapper(model: SavedModel, role: str, scores: Scores) -> Scores:
    """Pick the test scores of the network that maps from those of a whole run."""
    test = scores.get("dense" if model.dense_form else mapper_of(model)[1], scores)["test"]
    return test.get(role, test)


def training_decision(model: SavedModel, test: Scores) -> Decision:
    """Judge the network that maps by its validation, and give its `test` scores."""
    mapper, quality = mapper_of(model)
    verdict, whole = verdict_on(mapper, quality), verdict_on(model)
    rests_on = [sentence(verdict.reason), f"On the test images, {_finding(test, mapper)}.", RULE]
    if model.dense_form or len(model.card.networks) > 1:
        name = "dense form" if model.dense_form else f"{quality} network"
        rests_on.insert(0, f"These figures are of its {name}, which `map` takes.")
        rests_on += [f"The network that `predict` takes is {whole}."] * (whole.grade != verdict.grade)
    use = "map" if task_of(mapper.card.task).finds_plants else "predict"
    steps = {
        "fit": f"Run `--pipeline={use}` with `model={model.name}`. The verdict holds for images like its own.",
        "doubtful": "Label more plants, on more of the field, and train again. Until then, spot-check what it sprays.",
        "unfit": "Check the labels in the data report, label more, and train longer. `prescribe` stops at its maps.",
    }
    words, grade = f"{model.name} {WORDS[verdict.grade]}", verdict.grade
    if grade == "fit" and (found := test.get("weeds_found")) is not None and found < FIT_FOUND:
        words, grade = f"{words} in validation, but it missed {1 - found:.0%} of the test images' weeds", "doubtful"
    return Decision(f"{words}.", rests_on, steps[grade], TONES[grade])


def evaluation_decision(model: SavedModel, quality: Quality, scores: Scores, caveat: str | None) -> Decision:
    """Judge a network on labelled images, by the rule for its validation. A `caveat` keeps it from being fit."""
    weeds = _weeds(scores, model)
    if model.card.taught_by:
        caveat = "It was made without labels, for one flight, and only a spot check shows what it covers there."
    grade = judged({key: value for key, value in scores.items() if isinstance(value, float)}, weeds, caveat).grade
    rests_on = [sentence(f"with its {quality} network, {_finding(scores, model)}"), caveat or "", RULE]
    if model.dense_form:
        rests_on.append(
            "These are the classifier's scores. `map` takes its dense form, which the training report scores."
        )
    elif quality != (maps := mapper_of(model)[1]):
        rests_on.append(f"`map` takes the {maps} network, unless it is given `quality={quality}`.")
    step = f"Train on some of these images with `base={model.name}`, and evaluate on the others."
    if grade == "fit":
        step = "Use it on fields like these. `--pipeline=promote` tells whether it is as good as the champion."
    elif model.card.taught_by:
        step = "Spot-check its prescription in `weedsight review`."
    elif grade == "doubtful" and (caveat or weeds < FIT_WEEDS):
        step = f"Evaluate on images that it never saw, with {FIT_WEEDS} weeds or more that people labelled."
    return Decision(f"On these images, {model.name} {WORDS[grade]}.", rests_on, step, TONES[grade])


def _weeds(scores: Scores, model: SavedModel) -> int:
    """Count the labelled weeds behind some scores. A classifier's scores count them by class."""
    names = (model.card.classes[index - 1].name for index in weed_indices(model.card.classes))
    return int(scores.get("weed_plants") or sum(scores.get("support", {}).get(name, 0) for name in names))


def _finding(scores: Scores, model: SavedModel) -> str:
    found, weeds = scores.get("weeds_found"), _weeds(scores, model)
    if found is None or not weeds:
        return "no labelled weed was there to find"
    missed, least = weeds - round(found * weeds), least_share(found, weeds)
    return f"it found {found:.0%} of {counted(weeds, 'weed')} (at least {least:.0%}, 95% sure) and missed {missed:,}"
