"""What applies to every request, before its route."""
