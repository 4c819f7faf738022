"""`run`, `ab` and `confirm`: plan the cases, time them in worker processes, and store the run."""
