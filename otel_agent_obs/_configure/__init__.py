"""`configure`, and the provider, pipeline, metrics and callbacks that it builds."""
