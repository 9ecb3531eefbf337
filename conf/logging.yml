version: 1
disable_existing_loggers: false
handlers:
  console: {class: logging.StreamHandler, stream: ext://sys.stderr}
loggers:
  weedsight: {level: INFO}
  kedro: {level: WARNING}
  kedro.pipeline.node: {level: CRITICAL}  # It would repeat the error that ends the run.
  kedro.runner: {level: ERROR}
  kedro.validation: {level: ERROR}  # The hooks check the parameters.
  kedro.io: {level: ERROR}
  kedro_mlflow.framework: {level: ERROR}
  kedro_viz: {level: ERROR}  # It misses a project around the command `weedsight`.
  timm: {level: ERROR}
root:
  handlers: [console]
