"""API dialects, as pure functions: a request to a job, and events or an outcome to the wire."""
