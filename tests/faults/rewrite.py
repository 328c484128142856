"""Rewrites files under a running epoch, 50 times for each kind. A signal would end this process."""

import collections
import json
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd

import feedline as fl

TRIES, ROWS = 50, 20_000
X = np.arange(ROWS * 16, dtype=np.float32).reshape(ROWS, 16)


def written(folder, kind):
    """What to open, and the file to rewrite."""
    if kind == "csv":
        pd.DataFrame(X).add_prefix("x").to_csv(folder / "a.csv", index=False)
    elif kind == "fortran":
        np.save(folder / "a.npy", np.asfortranarray(X))
    elif kind == "npz":
        np.savez(folder / "a.npz", x=X)
    elif kind == "feather":
        pd.DataFrame(X).add_prefix("x").to_feather(folder / "a.feather", chunksize=500)
    else:
        format, _, compression = kind.partition("+")
        options = {"compression": compression, "chunk_rows": 100} if compression else {}
        options |= {"row_group_size": 500} if format == "parquet" else {}
        rows = X[:2000] if format == "webdataset" else X
        fl.write({"x": rows}, folder := folder / "data", format, **options)
    return folder, max(folder.rglob("*.*"), key=lambda path: path.stat().st_size)


def rewrite(path, content, delay, how):
    time.sleep(delay)
    with path.open("r+b" if how == 2 else "wb") as file:  # The last overwrites in place.
        time.sleep(0.002 * how)
        file.write(content[: len(content) // 3] if how == 0 else content[::-1])


def one_try(source, path, content, number):
    path.write_bytes(content)
    data, rng = fl.open(source), np.random.default_rng(number)
    loader = fl.Loader(data, 64, shuffle=number % 2 == 0, workers=2)
    writer = threading.Thread(target=rewrite, args=(path, content, rng.random() / 200, number % 3))
    try:
        for epoch in range(1000):
            for batch in loader:
                if not writer.ident:
                    writer.start()
                if not np.array_equal(np.column_stack(list(batch.values())), X[batch.indices]):
                    return "wrong values"
            if epoch:
                writer.join()
        return "no error"
    except fl.FeedlineError as error:
        return type(error).__name__
    finally:
        writer.join()


if __name__ == "__main__":
    source, path = written(Path(sys.argv[1]), sys.argv[2])
    content = path.read_bytes()
    print(json.dumps(collections.Counter(one_try(source, path, content, n) for n in range(TRIES))))
