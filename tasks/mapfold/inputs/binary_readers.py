"""The reader of each format that is read by random access.

Each module has `divide_file(file, split_size)` and `iter_batches(file, rows, split_size)`.
"""

from mapfold.inputs.readers import geotiff, npy, parquet, sidecar

BINARY_READERS = {"parquet": parquet, "npy": npy, "geotiff": geotiff, "sidecar": sidecar}
