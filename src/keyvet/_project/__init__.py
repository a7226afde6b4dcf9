"""`audit` and `harden` for one file of tests in a project."""
