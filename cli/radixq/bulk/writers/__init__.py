"""One module for each kind of output. `formats.py` chooses among them."""
