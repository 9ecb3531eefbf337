"""Free the disk of old versions, caches and unfinished work."""
