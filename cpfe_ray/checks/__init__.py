"""Checks as data: a value, its intervals and its limit, and the status that they give."""
