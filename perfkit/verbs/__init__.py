"""The verbs that the command and the notebooks call. They join the stages, and decide nothing of their own."""
