"""Cases: what can be known of suites, programs and tasks from their text alone. Nothing here runs any of it."""
