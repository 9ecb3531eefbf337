"""`fetch` downloads a public, labelled data set."""

import logging

from kedro.pipeline import Pipeline

from weedsight.core.workspace import Workspace
from weedsight.pipelines.wiring import REPORT, Graph, Reported, params
from weedsight.reports.page import Decision, Section, render

NAME = "potato-uav"
log = logging.getLogger(__name__)


def download_potato_set(repository: str, output: Workspace) -> Reported:
    from weedsight.data.sources.public import COMMIT, CREDIT, fetch_potatoes

    changed = fetch_potatoes(repository, folder := output.raw / NAME, output.work / NAME)
    warnings = [f"{len(changed)} files were changed or deleted since, such as {name}." for name in changed[:1]]
    step = f"Train on it with --pipeline=swnet --params=source={folder}"
    log.info("\n".join([*warnings, CREDIT, step]))
    verdict = (
        "The potato set is here, but some files differ from the published ones."
        if changed
        else "The potato set is ready to train on."
    )
    decision = Decision(
        verdict, [f"It is commit {COMMIT[:10]} of its repository."], step, "caution" if changed else "good"
    )
    page = render("The potato set", [decision], [Section("Credit", [CREDIT])], False, warnings)
    return page, {"source": str(folder), "commit": COMMIT, "changed": changed}


def create_pipeline() -> Pipeline:
    return Graph("fetch").add(download_potato_set, REPORT, **params("repository", "output")).pipeline()
