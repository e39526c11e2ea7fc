"""Models, counting numbers and their graphs."""
