"""The contract between the map and the reduce: buckets, record ids and the packed table."""
