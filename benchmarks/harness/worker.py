"""Measures cells read from stdin, one JSON line each, pinned to the core it is given."""

import json
import os
import pkgutil
import sys
import traceback
import warnings
from pathlib import Path


def serve(cores: int | list[int]) -> None:
    os.sched_setaffinity(0, cores if isinstance(cores, list) else [cores])
    # Peers print freely, also from C and Java, so answers get a descriptor of their own.
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    warnings.simplefilter("ignore")
    from benchmarks.harness.splits import make_split

    for line in sys.stdin:
        cell = json.loads(line)
        try:
            split = make_split(Path(cell["data"]), cell["dataset"], cell["fold"], **cell["split"])
            measure = pkgutil.resolve_name(f"benchmarks.methods.{cell['function']}")
            record = measure(split, **cell["options"])
        except Exception as error:
            traceback.print_exc()
            record = {"error": type(error).__name__}
        print(json.dumps(record), file=answers, flush=True)


if __name__ == "__main__":
    serve(json.loads(sys.argv[1]))
