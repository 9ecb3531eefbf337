"""Weed maps, spray zones and terminal formats."""
