"""Train, score and register a SWNet."""
