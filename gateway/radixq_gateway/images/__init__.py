"""From the URLs in a request to checked image files."""
