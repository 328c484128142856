"""The rows, by number."""

from benchmarks.rows import arrays, jpeg, parquet, tfrecord

ROWS = {
    row.number: row
    for row in sorted(
        [*jpeg.ROWS, *arrays.ROWS, *parquet.ROWS, *tfrecord.ROWS], key=lambda row: row.number
    )
}
