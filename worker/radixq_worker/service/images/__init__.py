"""From stored image files to pixels that the engine can read, within a limit on memory."""
