"""Kedro looks for a project's commands here."""

from weedsight.app.cli import cli

__all__ = ["cli"]
