"""Suites as rewards: a long-lived grader, and its adapters for training and evaluation frameworks."""
