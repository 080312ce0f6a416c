"""The gateway's metrics, and its log of HTTP requests."""
