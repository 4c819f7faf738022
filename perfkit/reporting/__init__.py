"""Core: show a comparison as tables, plots, issue text and an executed notebook."""
