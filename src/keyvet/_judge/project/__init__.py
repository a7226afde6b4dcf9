"""Findings and edits for a project's own tests."""
