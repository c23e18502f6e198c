"""Copies a tokenizer.json and its chat template into a GGUF file."""

import json
import re
from pathlib import Path
from typing import Any

import gguf

from arbiterd.providers.local.reports import Unusable

# llama.cpp has each way of splitting words built in, under a name. The keys are the steps in tokenizer.json.
_SPLITTERS = {("Digits", "ByteLevel"): "smollm", ("ByteLevel",): "gpt-2", ("Split", "ByteLevel"): "llama-bpe"}
_LLAMA3_DIGITS = r"\p{N}{1,3}"


def add_vocabulary(writer: gguf.GGUFWriter, folder: Path, size: int) -> None:
    tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
    pieces = tokenizer["model"].get("byte_fallback", False)  # SentencePiece, as in Llama 2.
    tokens = [f"[PAD{number}]" for number in range(size)]
    kinds = [gguf.TokenType.UNUSED] * size
    for text, number in tokenizer["model"]["vocab"].items():
        is_byte = pieces and re.fullmatch("<0x[0-9A-F]{2}>", text)
        tokens[number], kinds[number] = text, gguf.TokenType.BYTE if is_byte else gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        tokens[added["id"]], kinds[added["id"]] = added["content"], kind
    writer.add_tokenizer_model("llama" if pieces else "gpt2")
    writer.add_tokenizer_pre("default" if pieces else _splitter(tokenizer["pre_tokenizer"]))
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    if pieces:
        writer.add_token_scores([-float(number) for number in range(size)])  # Earlier pieces merge first.
    gguf.SpecialVocab(folder, load_merges=not pieces, n_vocab=size).add_to_gguf(writer, quiet=True)


def _splitter(splitter: dict[str, Any]) -> str:
    steps = splitter.get("pretokenizers", [splitter])
    name = _SPLITTERS.get(tuple(step["type"] for step in steps))
    if name is None or (name == "llama-bpe" and _LLAMA3_DIGITS not in steps[0]["pattern"]["Regex"]):
        raise Unusable("Its tokenizer cannot be converted. Name a GGUF repository of this model instead.")
    return name
