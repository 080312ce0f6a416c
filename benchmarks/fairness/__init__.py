"""How long one key's short request takes while another key floods the server."""
