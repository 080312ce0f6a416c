"""A worker without a model: the real service and the real engine loop, with a fake runner."""
