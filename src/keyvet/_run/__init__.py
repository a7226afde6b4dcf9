"""Run: programs and suites go into the sandbox, and observations come out. Nothing here judges them."""
