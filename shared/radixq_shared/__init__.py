"""What gateways and workers agree on: jobs, messages, settings, the broker and the store."""

__version__ = "0.1.0"
