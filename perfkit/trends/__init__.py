"""`history`: noise, steps and drift over many runs."""
