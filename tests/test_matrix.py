import io

import numpy as np
import pytest

import mapfold
import oracles
from helpers import export_bytes, run_job, to_rows

NAN = np.nan


def to_npy(grid):
    file = io.BytesIO()
    np.save(file, grid)
    return file.getvalue()


def compute_averages(content, name="m.txt", **params):
    return np.load(io.BytesIO(export_bytes(run_job("neighbor_average", content, name, **params), "npy")))


@pytest.mark.parametrize("edge", ["existing", "zero", "wrap", "reflect"])
@pytest.mark.parametrize(("shape", "steps"), [((1, 1), 2), ((2, 3), 60), ((1, 9), 1), ((23, 530), 2), ((330, 5), 27)])
def test_tiled_result_is_bit_identical_to_untiled(edge, shape, steps):
    random = np.random.default_rng(steps)
    grid = np.where(random.random(shape) < 0.2, NAN, random.normal(size=shape))
    untiled = compute_averages(to_npy(grid), "m.npy", steps=steps, edge=edge)
    np.testing.assert_allclose(untiled, oracles.compute_neighbor_average(grid, steps, edge), atol=1e-13)
    tiled = compute_averages(
        to_npy(np.asfortranarray(grid)), "m.npy", steps=steps, edge=edge, split_size="2KB", partitions=3
    )
    assert untiled.tobytes() == tiled.tobytes()


def test_band_larger_than_memory_spills_to_disk():
    grid = np.random.default_rng(0).random((1300, 1300))
    actual = compute_averages(to_npy(grid), "m.npy", steps=3, memory="1MB", split_size="64MB")
    np.testing.assert_allclose(actual, oracles.compute_neighbor_average(grid, 3))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("m.txt", "# heights\n  1.5  NaN\n3 4\n"),
        ("m.txt", "Heights, March 2027\n1.5 NA\n3 4\n"),
        ("m.csv", "1.5,\n3,4\n"),
        ("m.csv", "Heights\n\nx;y\n1,5;\n3;4\n;\n"),
        ("m.csv", ",0,1\n0,1.5,\n1,3,4\n"),
        ("m.csv", '"","V1","V2"\n"1",1.5,NA\n"2",3,4\n'),
        ("m.csv", "1.5,,\n3,4,\n"),
        ("m.tsv", "V1\tV2\n1\t1.5\tNA\n2\t3\t4\n"),
        ("m.txt", "1.5 NaN\t\n3 4\t\n"),
        ("m.asc", "ncols 2\nnrows 2\nNODATA_value -3.4028234663852886e+38\n1.5 -3.402823466e+38\n3 4\n"),
        ("m.tsv", "1.5\t\n3\t4\n"),
        ("m.asc", "NCOLS 2\nNROWS 2\nxllcorner 0\ncellsize 1\nNODATA_value -9\n1.5 -9.0\n3 4\n"),
        ("m.npy", to_npy(np.array([[1.5, NAN], [3, 4]], ">f4"))),
        ("m.parquet", {"x": [1.5, 3], "y": [None, 4]}),
    ],
)
def test_grid_input_formats_are_detected(name, content):
    np.testing.assert_array_equal(compute_averages(content, name, steps=0), [[1.5, NAN], [3, 4]])


def test_unordered_cells_match_dense_grid():
    random = np.random.default_rng(1)
    grid = random.integers(0, 3, (30, 7))
    cells = "\n".join(f"{row} {col} {grid[row, col]}" for row, col in random.permutation(np.argwhere(grid)))
    actual = compute_averages(
        cells, layout="cells", shape="50x8", steps=2, edge="wrap", split_size="200B", partitions=4
    )
    np.testing.assert_allclose(actual, oracles.compute_neighbor_average(np.pad(grid, ((0, 20), (0, 1))), 2, "wrap"))


def test_rejected_row_keeps_its_index():
    np.testing.assert_array_equal(
        compute_averages("1 2\n3\n\n5 x\n7 8", max_rejects=2, steps=0, split_size=5),
        [[1, 2], [NAN] * 2, [NAN] * 2, [7, 8]],
    )


@pytest.mark.parametrize(
    ("name", "content", "params", "message"),
    [
        ("m.txt", "0 0 1\n1 1 1\n0 0 2", {"layout": "cells", "split_size": 6}, "m.txt:3: this cell is given twice"),
        ("m.txt", "2000000000 16000000 1", {"layout": "cells"}, "GB of disk"),
        ("m.txt", "1 inf\n1 2", {}, "m.txt:1: a value is not a number"),
        ("m.csv", "row,col,value\n0,0,1", {}, "Set `layout` to cells"),
        ("m.csv", "0,1,2\n1.5,2,3", {}, "Set `header`"),
        ("m.csv", ",0,1\n3,5,6\n7,8,9", {}, "Set `header`"),
        ("m.csv", "#DIV/0!,1,2\n1,2,3", {}, "m.csv:1: a value is not a number"),
        ("m.asc", "ncols 1\nnrows 3\n1\n2", {}, "nrows is 3"),
        ("m.npy", to_npy(np.zeros((2, 2)))[:-1], {}, "does not fit its shape"),
        ("m.npy", to_npy(np.zeros((2, 2, 2))), {}, "2-D"),
    ],
)
def test_invalid_grid_is_rejected(name, content, params, message):
    with pytest.raises(mapfold.BadInput, match=message):
        run_job("neighbor_average", content, name, **params)


def test_missing_cell_is_null_in_lookup_and_nan_in_export():
    published = run_job("neighbor_average", "1 NaN\n3 5")
    assert to_rows(published.lookup(0)) == [(0, 0, 4.0), (0, 1, None)]
    assert to_rows(published.lookup(1, 1)) == [(1, 1, 2.0)]
    assert export_bytes(published, "grid") == b"4,nan\n3,2\n"
