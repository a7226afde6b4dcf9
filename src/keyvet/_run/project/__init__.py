"""Running a project's own tests, with its own interpreter."""
