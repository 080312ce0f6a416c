"""Bulk runs for `radixq batch`: a table, a folder or a file of requests in, and results out.

`run.py` is the place to start. It reads the input three times, and never holds it: to note each
row in the journal, to send the rows that have no result, and to write the output.
"""
