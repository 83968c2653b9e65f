"""Observation, action path, bundles and inference."""
