"""Tenants, with their keys, spending and webhooks."""
