"""`bisect`: find the commit or build that a change came in with."""
