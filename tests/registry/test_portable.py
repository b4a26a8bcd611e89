import ast
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from evogrove.registry.black_boxes import portable
from evogrove.registry.black_boxes.portable.json_codec import pack, unpack


def sent(value):
    return unpack(json.loads(json.dumps(pack(value))))


@pytest.mark.parametrize(
    "file", sorted(Path(portable.__file__).parent.glob("*.py")), ids=lambda file: file.name
)
def test_portable_code_needs_neither_evogrove_nor_a_new_python(file):
    nodes = ast.walk(ast.parse(file.read_text(), feature_version=(3, 8)))
    imports = [ast.unparse(node) for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]
    assert [line for line in imports if "evogrove" in line or "from .." in line] == []


def test_a_frame_keeps_its_types_names_and_gaps():
    frame = pd.DataFrame(
        {
            0: np.array([1, 2], "int32"),
            1: np.array([0.1, np.nan], "float32"),
            "text": pd.Series(["01", np.nan], dtype=object),
            "flag": [True, False],
            "day": pd.to_datetime(["2024-01-31", None]),
            "nested": [{1: 0.5}, [1, 2]],
        }
    )
    pd.testing.assert_frame_equal(sent(frame), frame)


def test_tensors_keep_their_type_and_shape():
    tensor = np.arange(6, dtype="float32").reshape(3, 2)
    np.testing.assert_array_equal(sent({"x": tensor})["x"], tensor, strict=True)
