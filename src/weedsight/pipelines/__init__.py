"""Kedro pipelines: `pipeline.py` wires, `nodes.py` calls the packages below, importing heavy ones late."""
