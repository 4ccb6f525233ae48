"""From a published version to rows, text and files."""
