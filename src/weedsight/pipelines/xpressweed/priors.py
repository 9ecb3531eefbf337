"""Texture priors in the registry. One is trained once for its leaves and its recipe, and then found again."""

import json
import logging
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from weedsight.app import registry, tracking
from weedsight.app.parameters import Parameters
from weedsight.methods.recipes import XpressweedRecipe
from weedsight.pipelines import jobs

if TYPE_CHECKING:
    from weedsight.data.sources.manifest import Manifest

NAME, SCORES = "xpressweed-prior", "evaluation.json"
log = logging.getLogger(__name__)


def prior_for(
    collages: "Manifest", recipe: XpressweedRecipe, parameters: Parameters, minutes: float | None
) -> dict[str, Any]:
    """Its `model` in the registry, and its `evaluation` on collages of held-out leaves."""
    job = jobs.job(collages, recipe.for_prior, parameters, minutes, None)
    name = parameters.prior or registry.find(NAME, collages.about.synthetic, "job", job.workspace.name)
    if name:
        log.info("Using the prior %s.", name)
    else:
        from weedsight.tasks.evaluation import on_test_set
        from weedsight.tasks.segmentation import training as segmenter

        with TemporaryDirectory() as scratch:
            model = segmenter.train(job, Path(scratch), tracking.logger_of("prior"))
            (model.folder / SCORES).write_text(json.dumps(on_test_set(model, collages)))
            name = registry.register(
                model, NAME, {"job": job.workspace.name, "source": collages.about.source}, finds_weeds=False
            )
        job.forget()
    scores = registry.fetch(name, parameters.output).folder / SCORES
    return {"model": name, "evaluation": json.loads(scores.read_bytes()) if scores.exists() else None}
