"""Segmentation of demonstrations, and Primitive Prompt Learning. What runs a skill is in `policies.skills`."""
