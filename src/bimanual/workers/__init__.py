"""Standalone scripts for the Python 3.8 that another product needs. They import nothing else of bimanual."""
