"""Checks columns of cells, and converts them to labels, scores, ids, weights and groups."""
