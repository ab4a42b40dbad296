"""A real model file whose weights make it say the same thing after any prompt."""

import numpy as np

from support.models import read_metadata, read_weights, rewrite

FIRST_ID = 400  # the script's tokens take the place of filler in the tiny vocabulary


def scripted(source, target, pieces, then="<|im_end|>", metadata=None):
    """Copies a tiny llama model so that it answers with `pieces` (text or bytes), a token each, and then the token
    spelled `then`. With `then=None` it starts over, for ever.

    The layers are silenced, which leaves a table from each token to the next.
    """
    tokens = read_metadata(source)["tokenizer.ggml.tokens"]
    weights = read_weights(source)
    tensors = {name: np.zeros_like(w) for name, w in weights.items() if "attn_output" in name or "ffn_down" in name}
    embedding, output = np.zeros_like(weights["token_embd.weight"]), np.zeros_like(weights["token_embd.weight"])
    embedding[:, 0] = 1
    for step, piece in enumerate(pieces):
        tokens[FIRST_ID + step] = "".join(tokens[byte] for byte in (piece if type(piece) is bytes else piece.encode()))
        output[FIRST_ID + step, step] = 10
        embedding[FIRST_ID + step] = np.eye(embedding.shape[1])[step + 1]
    output[FIRST_ID if then is None else tokens.index(then), len(pieces)] = 10
    tensors |= {"token_embd.weight": embedding, "output.weight": output}
    tensors["output_norm.weight"] = np.ones_like(weights["output_norm.weight"])
    return rewrite(source, target, {"tokenizer.ggml.tokens": tokens} | (metadata or {}), tensors)
