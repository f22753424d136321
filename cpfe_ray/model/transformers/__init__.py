"""Hugging Face classifiers. Nothing else in the package imports torch."""
