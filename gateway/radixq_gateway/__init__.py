"""The HTTP side of radixq. It turns requests into jobs, and needs no model libraries."""
