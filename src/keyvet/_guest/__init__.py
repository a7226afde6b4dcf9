"""Code that runs inside the sandbox. It imports only the standard library, this package and pytest."""
