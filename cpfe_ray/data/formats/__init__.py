"""Readers that turn each file format into batches of cells."""
