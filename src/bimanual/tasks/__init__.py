"""Objects, goals and the completion metric."""
