"""Starting and stopping stand-in workers by `/wanted-workers`, through a day in miniature."""
