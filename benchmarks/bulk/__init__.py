"""The memory that `radixq batch` takes, against the size of its input."""
