"""Core: choose two runs, match their rows, weigh the evidence, and give verdicts and findings."""
