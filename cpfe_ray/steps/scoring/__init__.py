"""Makes a model's scores for a platform's rows, caches them, and reads them back."""
