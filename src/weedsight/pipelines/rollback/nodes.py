import datetime
import logging
from typing import Any

from weedsight.app import champions, registry, tracking
from weedsight.app.parameters import Parameters
from weedsight.errors import ModelError
from weedsight.reports.page import Section, render

log = logging.getLogger(__name__)


def roll_back(parameters: Parameters) -> tuple[str, dict[str, Any]]:
    model = registry.registered(parameters.model or registry.default_name(False), parameters.output)
    name = model.name.partition("/")[0]
    if (champion := registry.fetch(name, parameters.output).name) != model.name:
        raise ModelError(f"{model.name} is not the champion, so it cannot be rolled back. {champion} is.")
    former, present = (f"{name}/{version}" for version in champions.roll_back(name))
    registry.retag(former, "rollback", {"to": present, "date": datetime.date.today(), "run": tracking.run_id()})
    log.info(text := f"{present} is the champion again, in place of {former}.")
    page = render(f"Rollback of {name}", [Section("Champion", [text])], model.card.synthetic)
    return page, {"champion": present, "former": former}
