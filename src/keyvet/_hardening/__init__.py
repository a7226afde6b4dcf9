"""Harden one task: pool its inputs, search for more, choose, freeze, and measure."""
