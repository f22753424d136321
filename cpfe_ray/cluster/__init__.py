"""The executors. `session` must set Ray's environment before anything imports it."""
