"""The configuration: the package's own, with the user's `conf` folder on top."""

from functools import reduce
from pathlib import Path
from typing import Any

from kedro.config import MissingConfigException, OmegaConfigLoader
from yaml import YAMLError

from weedsight.app.typed_values import refuse_other_bases
from weedsight.core.environment import PACKAGED_CONF
from weedsight.core.schema import merged
from weedsight.errors import ParameterError


class LayeredLoader(OmegaConfigLoader):
    """Reads `base`, `local` and then the run's environment. Within each, the user's files lie over the package's."""

    def __getitem__(self, key: str) -> dict[str, Any]:
        if key in self or key not in self.config_patterns:
            return super().__getitem__(key)
        self._register_runtime_params_resolver()
        layers = [
            layer for env in dict.fromkeys(["base", "local", self.env or "local"]) for layer in self._of(env, key)
        ]
        if key in ("catalog", "credentials"):
            return {name: entry for layer in layers for name, entry in layer.items()}
        return reduce(merged, [*layers, *[dict(self.runtime_params)] * (key == "parameters")], {})

    def _of(self, env: str, key: str) -> list[dict[str, Any]]:
        own, layers = self._get_conf_env_path(env), []
        packaged = [str(PACKAGED_CONF / env)] * (env != "local" and Path(own).resolve() != PACKAGED_CONF / env)
        for folder in (*packaged, own):
            # Under its own name, Kedro would put the run's parameters into every layer.
            name, patterns = key.replace("parameters", "layer"), self.config_patterns[key]
            try:
                if key == "parameters" and not Path(folder).is_relative_to(PACKAGED_CONF / "base"):
                    for path in Path(folder).rglob("*parameters*.y*ml"):
                        refuse_other_bases(path)
                layers.append(self.load_and_merge_dir_config(folder, patterns, name, set(), key == "credentials"))
            except MissingConfigException:
                continue
            except (YAMLError, ValueError) as error:
                raise ParameterError(f"A file in {folder} is no valid YAML in UTF-8: {error}") from error
        if not layers and env != "local":
            raise ParameterError(f"There is no environment `{env}`. Give --env=paper, or make the folder conf/{env}.")
        return layers
