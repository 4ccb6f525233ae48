"""Reads NumPy's .npy format."""

from collections.abc import Iterator

import numpy as np

from mapfold.common.errors import BadInput
from mapfold.inputs.input_file import InputFile
from mapfold.inputs.layout import Layout
from mapfold.kernels.jit import Array
from mapfold.storage import get_storage


def detect_layout(file: InputFile) -> InputFile:
    storage = get_storage(file.data_path)
    try:
        with storage.open_reader(file.data_path) as reader:
            is_version_1 = np.lib.format.read_magic(reader) == (1, 0)
            read_header = np.lib.format.read_array_header_1_0 if is_version_1 else np.lib.format.read_array_header_2_0
            shape, is_column_major, dtype = read_header(reader)
            data_offset = reader.tell()
    except ValueError as error:
        raise BadInput(f"{file.name}: not a .npy file ({error}). Save it again with numpy.save.") from None
    if len(shape) not in (1, 2) or dtype.kind not in "fiub":
        raise BadInput(f"{file.name}: the dtype is {dtype} and the shape {shape}. Save a 2-D array of real numbers.")
    row_count, width = (1, *shape)[-2:]
    if data_offset + row_count * width * dtype.itemsize != storage.get_status(file.data_path).size:
        raise BadInput(f"{file.name}: its size does not fit its shape {shape}. Save it again with numpy.save.")
    details = {"row_count": row_count * (width > 0), "dtype": dtype.str, "is_column_major": is_column_major}
    return file._replace(layout=Layout("npy", width=width, details=details), content_start=data_offset)


def divide_file(file: InputFile, split_size: int) -> Iterator[tuple[int, int, int, int, int]]:
    """Yield the `FileRange` fields after `file_index`."""
    details, width = file.layout.details, file.layout.width
    row_count, stored_row_size = details["row_count"], width * np.dtype(details["dtype"]).itemsize
    is_divisible = not file.copy_path and not details["is_column_major"]
    step = _get_batch_row_count(file, split_size) if is_divisible else max(row_count, 1)
    for first_row in range(0, max(row_count, 1), step):
        stop_row = min(first_row + step, row_count)
        start = first_row and file.content_start + first_row * stored_row_size
        end = file.status.size if stop_row == row_count else file.content_start + stop_row * stored_row_size
        yield start, end, 8 * width * (stop_row - first_row), first_row, stop_row


def iter_batches(file: InputFile, rows: range, split_size: int) -> Iterator[Array]:
    """Yield at least one batch."""
    details, width, step = file.layout.details, file.layout.width, _get_batch_row_count(file, split_size)
    for first_row in range(rows.start, max(rows.stop, rows.start + 1), step):
        shape = min(step, rows.stop - first_row), width
        batch = np.empty(shape, details["dtype"], order="F" if details["is_column_major"] else "C")
        if details["is_column_major"]:
            targets = [(column * details["row_count"] + first_row, batch[:, column]) for column in range(width)]
        else:
            targets = [(first_row * width, batch.reshape(-1))]
        for cell_index, target in targets:
            offset = file.content_start + cell_index * batch.itemsize
            get_storage(file.data_path).read_into(file.data_path, offset, target.view(np.uint8).data)
        yield batch


def _get_batch_row_count(file: InputFile, split_size: int) -> int:
    return max(1, split_size // max(8 * file.layout.width, 1))
