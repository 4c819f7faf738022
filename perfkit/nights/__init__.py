"""`nightly`: the job, its ledger of findings, and its site."""
