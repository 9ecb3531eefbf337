"""Ingest, split and augment, shared by every pipeline that trains."""
