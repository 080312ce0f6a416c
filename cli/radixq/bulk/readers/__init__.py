"""One module for each kind of input. `formats.py` chooses among them."""
