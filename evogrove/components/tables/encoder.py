"""A pretrained sentence encoder, which turns a text into a vector. A model carries its files."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np

from evogrove.components.base.errors import InputError
from evogrove.components.persistence.plain_state import PlainState
from evogrove.components.tables.parsing.cells import FILLER, RARE_CATEGORY

NOT_INSTALLED = "A text model needs the package {}. Run pip install 'evogrove[text]'."
_REMEMBERED_TEXTS = 20_000
_CHARACTERS_PER_TOKEN = 40
"""Tokens are far shorter, so the rest of a very long text need not be split or remembered."""
_DIGITS, _SIGNS, _MARK, _UNIT = "0123456789abcdef", "!#$%&()*+,-./:;<", "~", 2**14


def standing_for(text: str, vector: np.ndarray) -> str:
    """Give a stand-in text a made-up vector. That is written in signs, so it adds no word."""
    digits = np.round(vector.clip(-1, 1) * _UNIT).astype("<i2").tobytes().hex()
    return f"{text}{_MARK}{digits.translate(str.maketrans(_DIGITS, _SIGNS))}"


@dataclass
class _Memory:
    """The vectors of up to `capacity` texts. It starts afresh when it is full."""

    capacity: int = _REMEMBERED_TEXTS
    vectors: dict[str, np.ndarray] = field(default_factory=dict)


@dataclass(frozen=True, eq=False, repr=False)
class Encoder(PlainState):
    """The bytes of an ONNX `graph` and of its `tokenizer`, and how their output is pooled.

    Each text runs alone. In a batch, padding and dynamic quantisation would make its vector depend
    on the other texts. Copies and stored models hold none of the texts that it remembers.
    """

    name: str
    graph: np.ndarray
    tokenizer: np.ndarray
    pooling: Literal["mean", "first"] = "mean"
    max_tokens: int = 128

    def __repr__(self) -> str:
        return f"Encoder({self.name!r})"

    @cached_property
    def size(self) -> int:
        """The length of a vector."""
        return len(self._run("a"))

    @property
    def megabytes(self) -> float:
        return (self.graph.size + self.tokenizer.size) / 1e6

    def vector(self, text: str) -> np.ndarray:
        """Return a vector of unit length. A stand-in has its own, and an empty text has zeros."""
        words, _, signs = text.partition(_MARK)
        if words == RARE_CATEGORY or not words.replace(FILLER, "").strip():
            if len(signs) == 4 * self.size and not signs.strip(_SIGNS):
                digits = bytes.fromhex(signs.translate(str.maketrans(_SIGNS, _DIGITS)))
                return (np.frombuffer(digits, "<i2") / _UNIT).astype(np.float16)
            if words == text:
                return np.zeros(self.size, np.float16)
        text, memory = self._start_of(text), self._memory
        if (vector := memory.vectors.get(text)) is None:
            vector = self._run(text)
            if len(memory.vectors) >= memory.capacity:
                memory.vectors.clear()
            if memory.capacity:
                memory.vectors[text] = vector
        return vector

    def unknown(self, texts: Iterable[str]) -> list[str]:
        """List the distinct texts that it does not remember."""
        starts = dict.fromkeys(map(self._start_of, texts))
        return [text for text in starts if text not in self._memory.vectors]

    def make_room(self, texts: int) -> None:
        """Be ready to remember this many more texts."""
        self._memory.capacity = max(self._memory.capacity, len(self._memory.vectors) + texts)

    @contextmanager
    def forgetting(self) -> Iterator[None]:
        """Within the block, every text takes as long as a new one."""
        memory, vars(self)["_memory"] = self._memory, _Memory(0)
        try:
            yield
        finally:
            vars(self)["_memory"] = memory

    def _start_of(self, text: str) -> str:
        return text[: _CHARACTERS_PER_TOKEN * self.max_tokens]

    @cached_property
    def _memory(self) -> _Memory:
        return _Memory()

    @cached_property
    def _loaded(self) -> tuple[Any, Any, list[str], str]:
        """The tokenizer, the session, and the names of its inputs and of the output to read."""
        import onnxruntime

        try:
            import tokenizers
        except ImportError as error:
            raise InputError(NOT_INSTALLED.format("tokenizers")) from error
        tokenizer = tokenizers.Tokenizer.from_str(self.tokenizer.tobytes().decode())
        tokenizer.padding, tokenizer.truncation = None, tokenizers.Truncation(self.max_tokens)
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # errors are raised, and need no log
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(
            self.graph.tobytes(), options, ["CPUExecutionProvider"]
        )
        outputs = [each.name for each in session.get_outputs()]
        output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]
        return tokenizer.compile(), session, [each.name for each in session.get_inputs()], output

    def _run(self, text: str) -> np.ndarray:
        tokenizer, session, inputs, output = self._loaded
        ids = np.array([tokenizer.encode(text).ids], np.int64)
        if not ids.size:
            return np.zeros(self.size, np.float16)
        known = {
            "input_ids": ids,
            "attention_mask": np.ones_like(ids),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.arange(ids.size, dtype=np.int64)[None],
        }
        [[states]] = session.run([output], {name: known[name] for name in known if name in inputs})
        states = np.atleast_2d(states).astype(float)
        pooled = states[0] if self.pooling == "first" else states.mean(axis=0)
        return np.asarray(pooled / (np.linalg.norm(pooled) or 1), np.float16)
