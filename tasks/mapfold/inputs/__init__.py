"""From the paths that a user names to the records that a map function receives."""
