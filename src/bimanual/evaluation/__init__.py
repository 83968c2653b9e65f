"""The trial protocol, recordings and reports."""
