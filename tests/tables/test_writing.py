import csv
import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from s3gcl_plugin.tables.options import TableOptions
from s3gcl_plugin.tables.reading.batches import read_batches
from s3gcl_plugin.tables.writing.files import write_npy, write_table

FORMULAS = ["=1+1", "+1", "-x", "@SUM(A1)", "'=quoted"]


def test_formulas_are_escaped_in_csv(tmp_path):
    write_table(tmp_path / "out.csv", [pa.table({"=id": [*FORMULAS, "007", "-5"]})])
    with (tmp_path / "out.csv").open() as file:
        cells = [cell for (cell,) in csv.reader(file)]
    assert cells == ["'=id", *(f"'{value}" for value in FORMULAS), "007", "-5"]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".parquet"])
def test_arbitrary_ids_round_trip(suffix, tmp_path):
    choose = random.Random(0).choices
    ids = [*FORMULAS, "NA", *("".join(choose("'=+-@\",;0é", k=1 + n % 4)) for n in range(400))]
    ids += ["two\nlines", "a\tb"]
    table = pa.table({"@id": ids, "n": range(len(ids))})
    path = tmp_path / f"out{suffix}"
    assert write_table(path, [table[:100], table[100:]]) == len(ids)
    batches = read_batches(path, "node", TableOptions())
    assert [value for batch in batches for value in batch["@id"].to_text().to_pylist()] == ids


def test_formulas_are_not_escaped_in_parquet(tmp_path):
    write_table(tmp_path / "out.parquet", [pa.table({"id": FORMULAS})])
    assert pq.read_table(tmp_path / "out.parquet")["id"].to_pylist() == FORMULAS


def test_write_npy_concatenates_batches(tmp_path):
    z = np.random.default_rng(0).random((3, 1234), np.float32).T
    write_npy(tmp_path / "z.npy", iter([z[:1], z[1:]]))
    np.testing.assert_array_equal(np.load(tmp_path / "z.npy"), z)


def test_an_error_during_writing_preserves_the_existing_file(tmp_path):
    def generate_batches():
        yield pa.table({"id": ["a"]})
        raise ValueError("late")

    (tmp_path / "out.csv").write_text("old")
    with pytest.raises(ValueError, match="late"):
        write_table(tmp_path / "out.csv", generate_batches())
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.csv", "old")]
