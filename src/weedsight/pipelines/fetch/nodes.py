import logging
from typing import Any

from weedsight.app.parameters import Parameters
from weedsight.reports.page import Section, render

NAME = "potato-uav"
log = logging.getLogger(__name__)


def fetch(parameters: Parameters) -> tuple[str, dict[str, Any]]:
    from weedsight.data.sources.public import COMMIT, CREDIT, fetch_potatoes

    folder = parameters.output / "01_raw" / NAME
    changed = fetch_potatoes(parameters.repository, folder, parameters.work / NAME)
    warnings = [f"{len(changed)} files were changed or deleted since, such as {name}." for name in changed[:1]]
    text = [CREDIT, f"Train on it with --pipeline=swnet --params=source={folder}"]
    log.info("\n".join([*warnings, *text]))
    page = render("The potato set", [Section(str(folder), text)], False, warnings)
    return page, {"source": str(folder), "commit": COMMIT, "changed": changed}
