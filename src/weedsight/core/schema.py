"""The base of everything that is read from YAML or JSON."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

Share = Annotated[float, Field(ge=0, le=1)]
Listed = BeforeValidator(lambda value: value if isinstance(value, list) else [value])


class Schema(BaseModel):
    """Immutable settings in which an unknown key is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)

    @field_validator("*", mode="before")
    @classmethod
    def _a_switch_is_no_number(cls, value: Any, info: ValidationInfo) -> Any:
        is_switch = any(isinstance(one, bool) for one in (value if isinstance(value, list) else [value]))
        if is_switch and "bool" not in str(cls.model_fields[str(info.field_name)].annotation):
            raise ValueError("takes no yes or no")
        return value


def merged(content: Any, changes: Any) -> Any:
    """Lay settings over others. Mappings are merged, but a network of another `kind` keeps nothing of the old one."""
    if not (isinstance(content, dict) and isinstance(changes, dict)):
        return changes
    if changes.get("kind", content.get("kind")) != content.get("kind"):
        return changes
    return content | {key: merged(content.get(key), value) for key, value in changes.items()}


def explain(error: ValidationError, most: int = 5) -> str:
    """Say which keys are wrong and why, in one line."""
    causes = []
    for fault in error.errors()[:most]:
        key = ".".join(map(str, fault["loc"]))
        cause = "unknown key" if fault["type"] == "extra_forbidden" else fault["msg"].removeprefix("Value error, ")
        causes.append(f"{key}: {cause}" if key else cause)
    return "; ".join(causes)
