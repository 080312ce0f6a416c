"""One module for each command, with its flags and its help.

A command imports slow libraries only when it runs, so that `--help` is quick.
"""
