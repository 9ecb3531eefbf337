"""A task is what a model does: it segments, classifies or detects. `base.Task` is their interface."""
