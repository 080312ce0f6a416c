"""One module for each command, and the slower imports that it puts off until it runs."""
