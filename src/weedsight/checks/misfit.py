"""A run stops at an input that its model does not fit."""

from collections.abc import Sequence
from pathlib import Path

from weedsight.checks.evidence import Evidence
from weedsight.errors import FlightError

MEND_LIGHT = "Mend the cause, or train on such data."
LEARN_THIS_FIELD = (
    "--pipeline=scout learns a flight without labels. Or label some of its plants and train on them: "
    "--pipeline=predict with label_format=labelme drafts the labels, and --pipeline=swnet learns from them."
)


class MisfitError(FlightError):
    """A model does not fit an input. `close_ups` is a page that shows the `evidence` for that, if there is any."""

    def __init__(
        self, source: str, doubts: list[str], evidence: Sequence[Evidence] = (), close_ups: Path | None = None
    ):
        self.source, self.evidence = source, evidence
        self.title = f"{source} is unlike anything that the model learned from"
        self.next_step = LEARN_THIS_FIELD if evidence else MEND_LIGHT
        lines = ["\n  ".join([f"{self.title}:", *doubts]), *[f"Close-ups: {close_ups}"] * bool(close_ups)]
        super().__init__("\n".join([*lines, f"{self.next_step} To go on at your own risk, add overrule=true."]), doubts)


def stop_unless_overruled(doubts: list[str], overrule: bool, source: str, evidence: Sequence[Evidence] = ()) -> None:
    if doubts and not overrule:
        raise MisfitError(source, doubts, evidence)
