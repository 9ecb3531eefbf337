"""Ingest and split, shared by every pipeline that trains."""
