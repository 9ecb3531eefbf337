"""Kedro reads the project's settings here."""

from weedsight.app import places
from weedsight.app.configuration import LayeredLoader
from weedsight.pipelines.hooks import RunHooks
from weedsight.pipelines.session import Context, Session

HOOKS = (RunHooks(),)
CONTEXT_CLASS, SESSION_CLASS, CONFIG_LOADER_CLASS = Context, Session, LayeredLoader
DISABLE_HOOKS_FOR_PLUGINS = ("kedro-telemetry",)
_RESOLVERS = (places.absolute, places.source_key, places.tracking_uri, places.artifact_root)
CONFIG_LOADER_ARGS = {
    "base_env": "base",
    "default_run_env": "local",
    "config_patterns": {"mlflow": ["mlflow*"]},
    "custom_resolvers": {function.__name__: function for function in _RESOLVERS},
}
