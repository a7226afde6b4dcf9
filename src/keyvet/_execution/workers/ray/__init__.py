"""Do a run's batches on a Ray cluster. Only `pool`, `actor` and an envoy's own process import Ray."""
