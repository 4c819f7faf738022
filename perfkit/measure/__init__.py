"""Measure: plan the cases, run them in worker processes, and return a run."""
