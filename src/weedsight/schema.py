"""The base of everything that is read from YAML or JSON."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

Share = Annotated[float, Field(ge=0, le=1)]
Listed = BeforeValidator(lambda value: value if isinstance(value, list) else [value])


class Schema(BaseModel):
    """Immutable settings in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


def explain(error: ValidationError, most: int = 5) -> str:
    """Say which keys are wrong and why, in one line."""
    causes = []
    for fault in error.errors()[:most]:
        key = ".".join(map(str, fault["loc"]))
        cause = "unknown key" if fault["type"] == "extra_forbidden" else fault["msg"].removeprefix("Value error, ")
        causes.append(f"{key}: {cause}" if key else cause)
    return "; ".join(causes)
