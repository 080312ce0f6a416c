"""The operator's console: static files, and the routes that they read."""
