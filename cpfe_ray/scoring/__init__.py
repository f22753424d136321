"""A model's scores for a platform's rows: making them, caching them and reading them back."""
