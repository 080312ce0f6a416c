"""Vision models. `interface.py` says what a family provides, and `families.py` lists them."""
