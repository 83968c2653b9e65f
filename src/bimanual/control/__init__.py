"""Streaming, stops and the drivers' conventions."""
