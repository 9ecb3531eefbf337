"""This package scores classifiers, detectors and segmenters, and compares models."""
