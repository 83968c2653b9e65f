"""From depth images to one object pose."""
