"""`explain`: why one case is slower."""
