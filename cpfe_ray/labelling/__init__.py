"""The labelling loop: which rows to label next, and reading their labels back."""
