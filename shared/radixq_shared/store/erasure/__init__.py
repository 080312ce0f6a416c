"""The steps of `radixq erase`. Each is one short transaction, and is safe to repeat."""
