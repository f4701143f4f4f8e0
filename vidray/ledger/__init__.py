"""A job's private state: the saved plan, markers and the lease."""
