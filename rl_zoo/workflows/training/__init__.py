"""One run, from its plan to its folder."""
