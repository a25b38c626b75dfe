"""The sentence encoder behind the embedded judge and the realism check."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from kbench.errors import InputError

REPOSITORY = "Xenova/all-MiniLM-L6-v2"
MODEL_FILE = "onnx/model_quantized.onnx"
TOKENIZER_FILE = "tokenizer.json"
FOLDER_VARIABLE = "KBENCH_ENCODER"
MAX_TOKENS = 256  # the longest text that the model was made for
REMEMBERED_TEXTS = 30_000  # about 55 MB
HUB_ANSWER_SECONDS = 15
THREADS = min(4, os.cpu_count() or 1)
WORTH_THREADS = 100  # texts at once
_FOLDER_FIX = (
    f"put {MODEL_FILE} and {TOKENIZER_FILE} from {REPOSITORY} in a folder, and name that folder in "
    f"{FOLDER_VARIABLE} or in the judge's `encoder` key."
)

Vectors = NDArray[np.float32]


class Encoder:
    """Turns texts into unit vectors, whose dot product is their likeness in meaning."""

    def __init__(self, model: Path, tokenizer: Path) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # a sentence is too small to share out; sentences run side by side
        options.log_severity_level = 4
        self._remembered = lru_cache(REMEMBERED_TEXTS)(self._embed)
        try:
            self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
            self._inputs = {node.name for node in self._session.get_inputs()}
            self._tokenizer = Tokenizer.from_file(str(tokenizer))
            self._tokenizer.no_padding()
            self._tokenizer.enable_truncation(MAX_TOKENS)
            self._width = len(self._embed("Hello."))
        except Exception as error:  # both libraries raise bare Exceptions
            raise InputError(
                f"{model} and {tokenizer} are not a usable sentence encoder ({error}). To mend it, {_FOLDER_FIX}"
            ) from None

    def encode(self, texts: Sequence[str]) -> Vectors:
        """One row for each text, read up to its 256th token. A row never depends on the other texts."""
        distinct = list(dict.fromkeys(texts))
        if len(distinct) < WORTH_THREADS:
            vectors = self._each(distinct)
        else:
            with ThreadPoolExecutor(THREADS) as pool:
                found = pool.map(self._each, [distinct[start::THREADS] for start in range(THREADS)])
                vectors = {text: vector for share in found for text, vector in share.items()}
        return np.array([vectors[text] for text in texts], np.float32).reshape(len(texts), self._width)

    def knows(self, word: str) -> bool:
        """Whether the model's vocabulary, which is English, holds this lower-case word whole."""
        return self._tokenizer.token_to_id(word) is not None

    def _each(self, texts: list[str]) -> dict[str, Vectors]:
        return {text: self._remembered(text) for text in texts}

    def _embed(self, text: str) -> Vectors:
        # One text a call: the quantized model scales its numbers to the whole batch, so that in a batch a
        # sentence's vector would move with its neighbours.
        ids = np.array([self._tokenizer.encode(text.encode(errors="replace").decode()).ids], np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        mean: Vectors = self._session.run(None, {name: feed[name] for name in self._inputs})[0][0].mean(
            axis=0
        )
        return (mean / np.linalg.norm(mean)).astype(np.float32)


def load_encoder(source: str | Path | None = None) -> Encoder:
    """The encoder in the folder `source`, or else in $KBENCH_ENCODER, or else from the Hugging Face hub.

    The hub is asked only for what its local cache lacks. InputError if the encoder cannot be had.
    """
    return _load(str(source or os.environ.get(FOLDER_VARIABLE, "")))


@cache
def _load(folder: str) -> Encoder:
    if not folder:
        return Encoder(_from_hub(MODEL_FILE), _from_hub(TOKENIZER_FILE))
    return Encoder(_from_folder(folder, MODEL_FILE), _from_folder(folder, TOKENIZER_FILE))


def _from_folder(folder: str, name: str) -> Path:
    root = Path(folder).expanduser()
    for path in (root / name, root / Path(name).name):
        if path.is_file():
            return path
    raise InputError(f"The encoder folder {folder} has no {name}. To mend it, {_FOLDER_FIX}")


def _from_hub(name: str) -> Path:
    import huggingface_hub as hub

    cached = hub.try_to_load_from_cache(REPOSITORY, name)
    if isinstance(cached, str):
        return Path(cached)
    try:
        # A download retries for minutes where the hub is out of reach. This fails at once.
        hub.get_hf_file_metadata(hub.hf_hub_url(REPOSITORY, name), timeout=HUB_ANSWER_SECONDS)
        return Path(hub.hf_hub_download(REPOSITORY, name))
    except Exception as error:  # the hub's client raises its HTTP library's errors, which differ by version
        raise InputError(
            f"The sentence encoder (23 MB) could not be fetched from the model hub ({type(error).__name__}). "
            f"Connect to the internet and run again, or {_FOLDER_FIX}"
        ) from None
