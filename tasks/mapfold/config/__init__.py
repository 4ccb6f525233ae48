"""`mapfold.toml` and the job registry."""
