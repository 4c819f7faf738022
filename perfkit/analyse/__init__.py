"""Analyse: compare two runs row by row, then explain the rows in a few findings."""
