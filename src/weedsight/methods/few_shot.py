"""XpressWeed's second stage trains a segmenter on a few labels, starting from a texture prior or a user's model."""

from pathlib import Path

import numpy as np

from weedsight.core.card import SavedModel
from weedsight.core.classes import BACKGROUND, IGNORE, with_new_classes
from weedsight.data.model_images import ModelImages
from weedsight.data.sources.manifest import Manifest
from weedsight.data.sources.relabelling import relabelled
from weedsight.engine.fitting import fit_network, start_network
from weedsight.engine.job import Job
from weedsight.engine.planning import check_base
from weedsight.engine.settings import Logger
from weedsight.errors import ModelError
from weedsight.methods.maml.objective import MamlObjective
from weedsight.methods.recipes import XpressweedRecipe
from weedsight.models import networks
from weedsight.tasks.loading import in_pytorch
from weedsight.tasks.segmentation import training
from weedsight.tasks.segmentation.objective import SegmentationObjective
from weedsight.tasks.segmentation.predictor import SegmentationPredictor
from weedsight.tasks.segmentation.validation import finish


def train(job: Job[XpressweedRecipe], folder: Path, logger: Logger) -> SavedModel:
    recipe, base = job.recipe.for_base if job.base else job.recipe.for_field, job.base
    card = training.plan(job.manifest, recipe, base)
    network = start_network(job, card, recipe.training.pretrained)
    if job.prior:
        if job.prior.card.networks["best"].architecture.kind != recipe.network.kind:
            raise ModelError(f"{job.prior.name} is another kind of network than the recipe's. Give `leaves` instead.")
        fitting = networks.load(job.prior, "best").state_dict().items()
        networks.load_matching_weights(network, {name: value for name, value in fitting if "head" not in name})
    train_set, val_set = (ModelImages(job.manifest.part(split), card) for split in ("train", "val"))
    objective: SegmentationObjective
    if job.recipe.maml:
        episodic = MamlObjective(train_set, val_set, recipe, job.seed, job.recipe.meta, job.recipe.patch)
        progress, objective = fit_network(job, network, episodic, job.recipe.meta.training, "MAML", logger), episodic
        episodic.adapt(network)
    else:
        teacher = networks.load(base, "best") if base else None
        objective = SegmentationObjective(train_set, val_set, recipe, job.seed, teacher)
        progress = fit_network(job, network, objective, recipe.training, "segmenter", logger)
    # A few patches of one weed must not raise the threshold for all the others.
    threshold = base.card.networks["best"].threshold if base else None
    return finish(network, progress, objective, "best", folder, threshold)


def with_known_classes(images: Manifest, base: SavedModel) -> Manifest:
    """Fill in the plants that `base` knows, lest they be taught as soil: people who add a weed often label only that.

    Where `base` finds a class that a training image has no label of, it labels that image itself. Held-out images
    ignore what it finds of a class that no training image has.
    """
    check_base(base, "segment", images.about)
    classes, known = with_new_classes(base.card.classes, images.about.classes), np.arange(1, len(base.card.classes) + 1)
    source = ModelImages(images, base.card.model_copy(update={"classes": classes}))
    is_training = images.table["split"] == "train"
    holds = source.counts()[:, known] > 0
    unlabelled, adds = known[~holds[is_training].any(0)].tolist(), len(classes) > len(known)
    predictor = SegmentationPredictor(in_pytorch(base).runtime, base.card, "best", flips=False)

    def completed(index: int) -> np.ndarray:
        labels, learns = np.array(source.labels(index)), is_training.iat[index]
        lacking = known[~holds[index] & (np.isin(known, unlabelled) | (learns and adds))]
        if len(lacking) and not images.table["separate"].iat[index]:
            found = predictor.classes(predictor.for_photo(source.photo(index)))
            open_ground = (labels == BACKGROUND) & np.isin(found, lacking)
            labels[open_ground] = found[open_ground] if learns else IGNORE
        return labels

    result = relabelled(images, classes, (base.fingerprint("best"), unlabelled), completed)
    names = ", ".join(classes[index - 1].name for index in unlabelled)
    warning = f"No training image has a label of {names}, so those were model-labelled by {base.name}."
    return result.noting(warning) if names else result
