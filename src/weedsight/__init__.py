"""weedsight turns a drone flight, with labels or without, into a weed map and a sprayer's prescription."""

from weedsight.app.api import load, run
from weedsight.core.environment import PACKAGED_CONF, __version__

__all__ = ["PACKAGED_CONF", "__version__", "load", "run"]
