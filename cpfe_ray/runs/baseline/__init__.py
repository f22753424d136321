"""The earlier run that a model is compared with: choosing it, and matching its rows."""
