"""Baseline implementations of each job on other tools. Each reads the raw files and writes a sorted result."""

from peers import indexes, neighbors, urls_and_sets
from peers.tools import PEERS

__all__ = ["PEERS", "indexes", "neighbors", "urls_and_sets"]
