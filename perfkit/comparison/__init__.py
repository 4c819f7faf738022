"""From two runs to a comparison. `comparing.py` has the steps, each a function from DataFrames to a DataFrame."""
