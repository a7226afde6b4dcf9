"""Do a run's batches on a Ray cluster. Only `pool` and `actor` import Ray."""
