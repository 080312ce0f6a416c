"""A folder for each vendor's API. The rest of the gateway gets them only from `registry`."""
