"""What each long-running command starts and stops.

A role is a context manager that yields a greeting once it is ready. It makes its quick checks
before any slow work. A worker's role imports no gateway, and a gateway's role no worker.
"""
