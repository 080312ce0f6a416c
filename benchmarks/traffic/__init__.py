"""Requests of every kind, with a record of what each client saw and an audit of the records."""
