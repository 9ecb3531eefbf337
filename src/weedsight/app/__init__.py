"""This package holds the Python API, the configuration, and MLflow's store and registry."""
