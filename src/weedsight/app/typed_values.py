"""Values are read as people type them. YAML 1.1 would read `050` as 40, `1:30` as 90 and `yes` as true."""

import re
from pathlib import Path
from typing import Any

import yaml

from weedsight.errors import ParameterError

_TAG = "tag:yaml.org,2002:"
_PATTERNS = {
    "null": r"~|null|",
    "bool": r"true|false",
    "int": r"[-+]?\d+",
    "float": r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?",
}
_NOT_DECIMAL = re.compile(r"[-+]?0[\d_]+|.*:.*")


class PlainLoader(yaml.SafeLoader):
    """It reads decimal numbers, `true`, `false` and `null`, and leaves all else as text."""

    yaml_implicit_resolvers: dict[Any, Any] = {
        None: [(_TAG + kind, re.compile(f"({pattern})$", re.IGNORECASE)) for kind, pattern in _PATTERNS.items()]
    }


PlainLoader.add_constructor(_TAG + "int", lambda _, node: int(node.value))


def typed_value(text: str, as_text: bool = False) -> Any:
    """Read one value, or several with commas between them. `as_text`, a name such as `1.10` stays a name."""
    text = f"[{text}]" if "," in text and text[0] not in "[{'\"" else text
    return yaml.load(text, yaml.BaseLoader if as_text and text != "null" else PlainLoader)


def refuse_other_bases(path: Path) -> None:
    """Stop at a number in a YAML file that would be read in base 8 or 60."""
    token: Any
    for token in yaml.scan(path.read_bytes()):
        if getattr(token, "plain", False) and _NOT_DECIMAL.fullmatch(token.value):
            tag = yaml.resolver.Resolver().resolve(yaml.ScalarNode, token.value, (True, False))
            if tag in (_TAG + "int", _TAG + "float"):
                raise ParameterError(
                    f"{path}, line {token.start_mark.line + 1}: YAML reads {token.value} as "
                    f"{yaml.safe_load(token.value)}. Write a number with no leading zero, or a name in quotes."
                )
