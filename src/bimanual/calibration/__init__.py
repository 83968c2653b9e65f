"""Measures where the cameras and the arms are, and how late the images. Poses here are named `a_from_b`."""
