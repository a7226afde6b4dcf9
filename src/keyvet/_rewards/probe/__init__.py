"""Vetting a reward function by giving it programs whose right verdict is known."""
