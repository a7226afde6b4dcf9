"""The parts of `keyvet score`."""
