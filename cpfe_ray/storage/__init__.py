"""URIs, the layout of runs, and the score cache."""
