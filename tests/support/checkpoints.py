"""A tiny Llama in the Hugging Face format, written without torch."""

import json
import struct

import numpy as np

CONFIG = {
    "model_type": "llama",
    "num_hidden_layers": 1,
    "hidden_size": 256,
    "intermediate_size": 96,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "vocab_size": 264,
    "max_position_embeddings": 512,
    "eos_token_id": 258,
}
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}


def byte_level_tokenizer():
    """The bytes, the merge "a b" as 256, and two added tokens as 257 and 258."""
    printable = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    letters = [chr(code) for code in (*printable, *range(0x100, 0x200 - len(printable)))]
    vocab = {text: index for index, text in enumerate([*letters, "ab"])}
    rules = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    added = [{"id": 257, "content": "<think>", "special": False}, {"id": 258, "content": "<|end|>", "special": True}]
    return {
        "added_tokens": [token | rules for token in added],
        "pre_tokenizer": BYTE_LEVEL,
        "model": {"type": "BPE", "vocab": vocab, "merges": [["a", "b"]]},
    }


def llama_weights(seed=0):
    shapes = {
        "self_attn.q_proj": (256, 256),
        "self_attn.k_proj": (128, 256),
        "self_attn.v_proj": (128, 256),
        "self_attn.o_proj": (256, 256),
        "mlp.gate_proj": (96, 256),
        "mlp.up_proj": (96, 256),
        "mlp.down_proj": (256, 96),
        "input_layernorm": (256,),
        "post_attention_layernorm": (256,),
    }
    shapes = {f"model.layers.0.{name}": shape for name, shape in shapes.items()}
    shapes |= {"model.embed_tokens": (264, 256), "model.norm": (256,), "lm_head": (264, 256)}
    random = np.random.default_rng(seed)
    return {f"{name}.weight": random.standard_normal(shape, np.float32) / 16 for name, shape in shapes.items()}


def safetensors(weights):
    header, offset = {}, 0
    for name, array in weights.items():
        dtype = f"{array.dtype.kind.upper()}{array.itemsize * 8}"
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": [offset, offset + array.nbytes]}
        offset += array.nbytes
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + b"".join(array.tobytes() for array in weights.values())


def llama_files(config=None, weights=None, tokenizer=None, files=None):
    """A dict of file name to bytes. Each argument overrides entries of its part; None drops a tensor or a file."""
    arrays = {name: array for name, array in (llama_weights() | (weights or {})).items() if array is not None}
    contents = {
        "config.json": CONFIG | (config or {}),
        "tokenizer.json": byte_level_tokenizer() | (tokenizer or {}),
        "model.safetensors": safetensors(arrays),
    } | (files or {})
    return {n: c if isinstance(c, bytes) else json.dumps(c).encode() for n, c in contents.items() if c is not None}


def write_llama(folder, **changes):
    folder.mkdir(exist_ok=True)
    for name, content in llama_files(**changes).items():
        (folder / name).write_bytes(content)
    return folder
