"""This module holds the pydantic base class of everything that is read from YAML or JSON."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

Share = Annotated[float, Field(ge=0, le=1)]
AsList = BeforeValidator(lambda value: value if isinstance(value, list) else [value])


class Schema(BaseModel):
    """A schema holds immutable settings, in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @field_validator("*", mode="before")
    @classmethod
    def _reject_unexpected_bool(cls, value: Any, info: ValidationInfo) -> Any:
        has_bool = any(isinstance(item, bool) for item in (value if isinstance(value, list) else [value]))
        if has_bool and "bool" not in str(cls.model_fields[str(info.field_name)].annotation):
            raise ValueError("takes no yes or no")
        return value


def merged(content: Any, changes: Any) -> Any:
    """Deep-merge `changes` into `content`. A network of another `kind` replaces the old one entirely."""
    if not (isinstance(content, dict) and isinstance(changes, dict)):
        return changes
    if changes.get("kind", content.get("kind")) != content.get("kind"):
        return changes
    return content | {key: merged(content.get(key), value) for key, value in changes.items()}


def explain(error: ValidationError, most: int = 5) -> str:
    """Say which keys are wrong and why, in one line."""
    causes = []
    for detail in error.errors()[:most]:
        key = ".".join(map(str, detail["loc"]))
        cause = "unknown key" if detail["type"] == "extra_forbidden" else detail["msg"].removeprefix("Value error, ")
        causes.append(f"{key}: {cause}" if key else cause)
    return "; ".join(causes)
