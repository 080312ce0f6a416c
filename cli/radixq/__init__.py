"""The command line, which wires the gateway, the worker and the store together."""
