"""Vetting a change to a project."""
