"""The parts of `keyvet study`: its frame, and its three kinds."""
