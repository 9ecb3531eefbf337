"""The configuration is the package's own, with the user's `conf` folder on top."""

import copy
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

from kedro.config import MissingConfigException, OmegaConfigLoader
from omegaconf import OmegaConf
from yaml import YAMLError

from weedsight.app.typed_values import refuse_other_bases
from weedsight.core.environment import PACKAGED_CONF
from weedsight.core.schema import merged
from weedsight.errors import ParameterError


class LayeredLoader(OmegaConfigLoader):
    """It reads `base`, `local` and then the run's environment. Within each, the user's files lie over the package's.

    The catalog and mlflow.yml can use any parameter, as in `${parameter:base}`.
    """

    def __getitem__(self, key: str) -> dict[str, Any]:
        if key in self or key not in self.config_patterns:
            return super().__getitem__(key)
        if key == "parameters":
            return copy.deepcopy(self._parameters)
        if key != "globals":
            OmegaConf.register_new_resolver("parameter", lambda name: self._parameters[name], replace=True)
        if key in ("catalog", "credentials"):
            return {name: entry for layer in self._layers(key) for name, entry in layer.items()}
        return reduce(merged, self._layers(key), {})

    @cached_property
    def _parameters(self) -> dict[str, Any]:
        return reduce(merged, [*self._layers("parameters"), dict(self.runtime_params)], {})

    def _layers(self, key: str) -> list[dict[str, Any]]:
        self._register_runtime_params_resolver()
        return [layer for env in dict.fromkeys(["base", "local", self.env or "local"]) for layer in self._of(env, key)]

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
