"""Background work: webhooks, retention, and the tasks that dialects bring, such as batches.

A task is a function of a subject's id. It does one short step, is safe to run twice, and returns
the seconds until it should run again, or None when it is done for good.
"""
