"""Datasets: their log, versions, manifests and retention."""
