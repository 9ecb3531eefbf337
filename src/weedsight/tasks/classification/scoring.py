"""A classifier is scored on a picture of each labelled plant."""

import numpy as np

from weedsight.core.classes import weed_indices
from weedsight.data.model_images import ModelImages
from weedsight.errors import DataError
from weedsight.metrics.classification import classification_scores, roc_curves, weeds_found
from weedsight.metrics.paired import Score, ratio
from weedsight.tasks.base import Evaluation, Truth
from weedsight.tasks.classification.predictor import ClassificationPredictor
from weedsight.tasks.examples import Example, Gallery

MISTAKES_SHOWN = 24
METHOD = (
    "Intervals are 95%, from resampling images. A weed is found when it is called any weed. The calibration error is "
    'the mean gap between confidence and accuracy. A plant that is called "unknown" is scored by its likeliest class.'
)


def evaluate(plants: ModelImages, predictor: ClassificationPredictor) -> Evaluation:
    """Score the plants of the model's classes, and show its most confident mistakes."""
    plants = ModelImages(plants.manifest.where(plants.tags() > 0), plants.card)
    names, table = [plant.name for plant in plants.card.classes], plants.manifest.table
    if not len(plants):
        raise DataError(f"No labelled plant is of the model's classes ({', '.join(names)}).")
    truth, (probabilities, strangeness) = plants.tags() - 1, predictor(plants.all_pixels())
    predicted, confidence = probabilities.argmax(1), probabilities.max(1)
    scores = classification_scores(truth, probabilities, names, table["digest"].factorize()[0])
    scores["weeds_found"] = weeds_found(truth, predicted, weed_indices(plants.card.classes))
    scores["unknown"] = float((strangeness > predictor.unknown_above).mean())
    wrong = [index for index in np.argsort(-confidence).tolist() if predicted[index] != truth[index]]
    examples = []
    for index in wrong[:MISTAKES_SHOWN]:
        mistake = f"{names[truth[index]]}, called {names[predicted[index]]} ({confidence[index]:.0%})"
        examples.append(Example(f"{mistake}: {table['name'].iat[index]}", plants.pixels(index)))
    mistakes = Gallery("Mistakes, the surest first", "" if wrong else "There were none.", plants.card, examples)
    curves = {name: (np.linspace(0, 1, len(y)), y) for name, y in roc_curves(truth, probabilities, names).items()}
    return Evaluation(scores, METHOD, curves, ("False alarms", "Recall (ROC)"), [mistakes])


def paired_scores(plants: ModelImages, predictor: ClassificationPredictor, truth: Truth) -> dict[str, Score]:
    predicted, tags = predictor(plants.all_pixels()).probabilities.argmax(1) + 1, truth.images.tags()
    is_weed, predicted_weed = np.isin(tags, truth.weeds), np.isin(predicted, weed_indices(plants.card.classes))
    accuracy = ratio((truth.indices[predicted] == tags) & (tags > 0), tags > 0)
    return {"accuracy": accuracy, "weeds_found": ratio(is_weed & predicted_weed, is_weed)}
