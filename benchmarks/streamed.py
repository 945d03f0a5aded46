"""Writes a Parquet file, or trains on it and scores it: `flow.py streaming` runs each alone."""

import sys

import pyarrow as pa
import pyarrow.parquet as pq
from flow import eight_dimensional
from report import peak_megabytes, seconds

from tsnn_lab import flows, train

CHUNK = 250_000


def write(path, rows):
    """A row group for each chunk, each with the same rows."""
    table = pa.table({f"x{i}": x.astype("f4") for i, x in enumerate(eight_dimensional(CHUNK).T)})
    with pq.ParquetWriter(path, table.schema, use_dictionary=False) as writer:
        for _ in range(int(rows) // CHUNK):
            writer.write_table(table)


def read(path, device):
    file = pq.ParquetFile(path, pre_buffer=False)
    layers = flows.Stack(flows.Coupling(), layers=6)
    flow = flows.Flow.for_data(layers, x=file.read_row_group(0), device=device)
    rows = train.Rows(lambda: file.iter_batches(CHUNK))
    for steps in (1, file.metadata.num_rows // 4096):  # the first compiles
        trainer = train.Trainer(flow, train.MaximumLikelihood(), rows, batch_size=4096)
        training = seconds(trainer.run, steps)
    flow.log_prob(file.read_row_group(0))
    means = []
    scoring = seconds(means.extend, (flow.log_prob(x).mean() for x in file.iter_batches(CHUNK)))
    print(training, scoring, sum(means) / len(means), peak_megabytes())


if __name__ == "__main__":
    {"write": write, "read": read}[sys.argv[2]](sys.argv[1], sys.argv[3])
