"""A worker without a model: the real service, scheduler and radix cache around timed steps."""
