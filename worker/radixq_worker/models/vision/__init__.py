"""The families that see. `interface.py` says what each provides, and `families.py` lists them."""
