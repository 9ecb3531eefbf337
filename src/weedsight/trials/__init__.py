"""Trials: cover by plot and flight, the efficacy of treatments, and the change between two flights."""
