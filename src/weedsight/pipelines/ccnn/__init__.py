"""Train, score and register a small classifier, and its dense form."""
