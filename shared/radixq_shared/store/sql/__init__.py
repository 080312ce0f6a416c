"""Connections, transactions and portable SQL. Nothing here knows what a job is."""
