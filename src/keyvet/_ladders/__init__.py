"""Ladders: ordered checks that decide whether a candidate is accepted."""
