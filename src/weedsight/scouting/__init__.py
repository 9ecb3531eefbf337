"""A field labels itself: plants differ from soil by colour, and what grows between the rows is weed."""
