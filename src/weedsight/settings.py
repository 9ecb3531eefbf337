"""Kedro reads the project's settings here."""

from weedsight.app import places
from weedsight.app.configuration import LayeredLoader
from weedsight.pipelines.hooks import RunHooks
from weedsight.pipelines.session import Context, Session

HOOKS = (RunHooks(),)
CONTEXT_CLASS, SESSION_CLASS = Context, Session
DISABLE_HOOKS_FOR_PLUGINS = ("kedro-telemetry",)
CONFIG_LOADER_CLASS = LayeredLoader
CONFIG_LOADER_ARGS = {
    "base_env": "base",
    "default_run_env": "local",
    "config_patterns": {"mlflow": ["mlflow*"]},
    "custom_resolvers": {
        "absolute": places.absolute,
        "source_key": places.source_key,
        "tracking_uri": places.tracking_uri,
        "artifact_root": places.artifact_root,
    },
}
