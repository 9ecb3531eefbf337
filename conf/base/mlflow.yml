# SQLite under `output`, unless MLFLOW_TRACKING_URI names a team's server.
server:
  mlflow_tracking_uri: ${tracking_uri:${parameter:output}}
tracking:
  experiment:
    name: weedsight
    create_experiment_kwargs:
      artifact_location: ${artifact_root:${parameter:output}}
  run:
    nested: false  # Else each node opens the run again, and it is never closed.
