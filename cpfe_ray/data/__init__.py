"""Finds users' files and data frames, checks their cells, and turns them into the row table."""
