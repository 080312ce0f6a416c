"""Jobs: their lifecycle, their content and their recovery."""
