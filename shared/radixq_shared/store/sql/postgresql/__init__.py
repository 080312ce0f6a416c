"""Reaching PostgreSQL: directly or through a pooler, over TLS, and across a failover."""
