"""JOINED: write a docstring."""
