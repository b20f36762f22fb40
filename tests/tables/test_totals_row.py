import pytest

from s3gcl_plugin import TableOptions
from s3gcl_plugin.tables.reading import delimited
from s3gcl_plugin.tables.reading.batches import read_batches


def read_ids(path, text):
    path.write_text(text)
    batches = read_batches(path, "node", TableOptions())
    return [node_id for batch in batches for node_id in batch["id"].to_text().to_pylist()]


@pytest.mark.parametrize(("revenue", "is_kept"), [(10, True), (60, False), (900, True)])
def test_a_last_row_named_total_is_dropped_only_if_it_has_the_sum(tmp_path, revenue, is_kept):
    ids = read_ids(tmp_path / "nodes.csv", f"id,revenue\na,10\nb,20\nc,30\nTotal,{revenue}\n")
    assert ("Total" in ids) == is_kept


def test_a_row_named_total_is_kept_at_the_end_of_an_earlier_batch(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "_CHUNK_SIZE", 2**12)
    rows = "Total,0\nTotal,1\nTotal,5000\n" * 5000
    assert len(read_ids(tmp_path / "nodes.csv", f"id,revenue\n{rows}last,1\n")) == 15_001
