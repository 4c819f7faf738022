"""Other people's formats: read them into runs, and write runs and comparisons in them."""
