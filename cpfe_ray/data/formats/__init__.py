"""Reads each file format into batches of unchecked cells."""
