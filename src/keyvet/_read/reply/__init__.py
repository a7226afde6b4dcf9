"""Take the program out of a model's reply."""
