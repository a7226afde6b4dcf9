"""The parts of `keyvet propose`."""
