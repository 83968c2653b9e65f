"""From a task to a bundle: search, teacher, student."""
