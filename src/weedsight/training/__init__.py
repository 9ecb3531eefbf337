"""One trainer, and the tasks that it runs."""
