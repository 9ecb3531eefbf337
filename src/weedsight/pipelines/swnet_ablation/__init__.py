"""The paper's tables, on any data."""
