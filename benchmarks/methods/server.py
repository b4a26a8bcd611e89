"""Loads a saved model, times it on the records from stdin, and then serves it on loopback.

Each loader imports only what its tool needs, and returns a function from a record to its answer.
"""

import itertools
import json
import os
import statistics
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

_TIMED_CALLS = 200


def predict_row(path: str):
    import evogrove

    return evogrove.load_model(path).predict_row


def pyfunc(path: str):
    """A JSON request inside MLflow's scoring code."""
    from mlflow.pyfunc import load_model, scoring_server

    model = load_model(path)
    schema = model.metadata.get_input_schema()

    def answer(record: dict) -> str:
        body = json.dumps({"dataframe_records": [record]})
        return scoring_server.invocations(body, "application/json", model, schema).response

    return answer


def onnx(path: str):
    import numpy as np
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    is_text = {given.name: "string" in given.type for given in session.get_inputs()}

    def cell(value: object, as_text: bool) -> np.ndarray:
        if as_text:
            return np.array(["" if value is None else str(value).strip()], object)
        return np.array([value], float)

    return lambda record: session.run(None, {n: cell(record[n], is_text[n]) for n in is_text})


def autogluon(path: str):
    import pandas as pd
    from autogluon.tabular import TabularPredictor

    model = TabularPredictor.load(path)
    model.persist()
    lock = threading.Lock()

    def answer(record: dict):
        with lock:  # its fastai network fails in two threads at once
            return model.predict(pd.DataFrame([record]), as_pandas=False)

    return answer


def serve(loader: str, path: str) -> None:
    figures = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # libraries print freely
    records = json.load(sys.stdin)
    answer = globals()[loader](path)
    answer(records[0])
    print("answered", file=figures, flush=True)
    seconds = []
    for record in itertools.islice(itertools.cycle(records), _TIMED_CALLS):
        started = time.perf_counter()
        answer(record)
        seconds.append(time.perf_counter() - started)

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            record = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            body = repr(answer(record)).encode()
            self.send_response_only(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    found = {"median": 1000 * statistics.median(seconds), "port": server.server_port}
    found["memory"] = pages * os.sysconf("SC_PAGE_SIZE") / 1e6
    print(json.dumps(found), file=figures, flush=True)
    server.serve_forever()


if __name__ == "__main__":
    serve(*sys.argv[1:])
