"""The routes under /admin, which do for an admin key what the command line does."""
