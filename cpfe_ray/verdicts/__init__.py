"""From a platform's rows to its evidence, its status under the gates, and what to do about it."""
