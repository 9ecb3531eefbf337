"""Train, score and register a plant classifier and a detector."""
