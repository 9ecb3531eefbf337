"""Splits, crops and augmentation."""
