"""Runs skills that are named in words. `bimanual.skills` learns them."""
