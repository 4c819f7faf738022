"""Render: write a comparison or a run as text, tables, plots and reports. Rounding happens only here."""
