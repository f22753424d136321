"""Turns the summaries of platforms into checks, statuses and advice."""
