"""The job protocol: claiming jobs, running attempts on the engine, and storing their outcomes."""
