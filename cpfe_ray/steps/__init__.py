"""The job's steps. Each takes values, and an executor for its heavy work, and returns values."""
