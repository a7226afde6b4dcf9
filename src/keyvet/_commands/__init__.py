"""Commands: each takes the stages in order, from reading to writing."""
