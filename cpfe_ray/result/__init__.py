"""The versioned document that a run stores, its migrations and its accessors."""
