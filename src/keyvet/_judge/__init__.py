"""Judge: verdicts, diagnoses, repairs and rates, as pure functions of observations."""
