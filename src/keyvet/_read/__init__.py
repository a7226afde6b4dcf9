"""Read: files and rows become checked tasks, suites and programs."""
