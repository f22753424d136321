"""Checks that turn columns of cells into labels, scores, ids, weights and groups."""
