"""The job on Ray. `session` must set Ray's environment before anything imports it."""
