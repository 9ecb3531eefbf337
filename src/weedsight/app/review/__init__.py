"""`weedsight review` serves a page on which to look at a map, correct it, check it and prescribe by it."""
