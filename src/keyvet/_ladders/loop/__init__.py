"""The parts of `keyvet loop`."""
