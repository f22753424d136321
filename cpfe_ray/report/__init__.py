"""The versioned report, its views and its renderings."""
