"""Generate text with GPT-2, with the whole greedy loop and its key-value cache as one graph.

    pip install '.[gpt2]'
    sampan run examples/gpt2.py "The harbour was full of" "A small boat"

This is an ordinary Paddle program, apart from `jit.report`. The default weights are Hugging Face's
DistilGPT2 (Apache-2.0), a download of 350 MB.
"""

import argparse
import json
import time
from pathlib import Path

import paddle
import paddle.nn.functional as F
from paddle import nn
from paddle.static import InputSpec


class Attention(nn.Layer):
    def __init__(self, width, heads):
        super().__init__()
        self.heads, self.head_width = heads, width // heads
        self.c_attn = nn.Linear(width, 3 * width)
        self.c_proj = nn.Linear(width, width)

    def forward(self, x, mask, cache):
        """`cache` holds the earlier keys and values, each [batch, heads, length, head_width]."""
        projected = self.c_attn(x).reshape([0, 0, 3 * self.heads, self.head_width])
        query, *new = projected.transpose([0, 2, 1, 3]).split(3, axis=1)
        keys, values = [paddle.concat(pair, axis=2) for pair in zip(cache, new)]
        scores = paddle.matmul(query, keys, transpose_y=True) * self.head_width**-0.5
        mixed = F.softmax(scores + mask) @ values
        return self.c_proj(mixed.transpose([0, 2, 1, 3]).flatten(2)), (keys, values)


class Block(nn.Layer):
    def __init__(self, width, heads, epsilon):
        super().__init__()
        self.ln_1 = nn.LayerNorm(width, epsilon)
        self.attn = Attention(width, heads)
        self.ln_2 = nn.LayerNorm(width, epsilon)
        self.mlp = nn.Sequential(
            ("c_fc", nn.Linear(width, 4 * width)),
            ("gelu", nn.GELU(approximate=True)),
            ("c_proj", nn.Linear(4 * width, width)),
        )

    def forward(self, x, mask, cache):
        attended, cache = self.attn(self.ln_1(x), mask, cache)
        x = x + attended
        return x + self.mlp(self.ln_2(x)), cache


class GPT2(nn.Layer):
    """`config` and the names of the sublayers are those of the published checkpoints."""

    def __init__(self, config):
        super().__init__()
        width, heads, epsilon = config["n_embd"], config["n_head"], config["layer_norm_epsilon"]
        self.heads, self.head_width = heads, width // heads
        self.end_token, self.max_length = config["eos_token_id"], config["n_positions"]
        self.wte = nn.Embedding(config["vocab_size"], width)
        self.wpe = nn.Embedding(self.max_length, width)
        self.h = nn.LayerList([Block(width, heads, epsilon) for _ in range(config["n_layer"])])
        self.ln_f = nn.LayerNorm(width, epsilon)

    def empty_caches(self, batch):
        empty = paddle.zeros([batch, self.heads, 0, self.head_width])
        return [(empty, empty) for _ in self.h]

    def forward(self, tokens, caches):
        """The scores of the token that follows `tokens`, and the caches grown by them."""
        seen = caches[0][0].shape[2]
        everywhere = paddle.arange(seen + tokens.shape[1])
        positions = everywhere[seen:]
        mask = paddle.where(everywhere > positions[:, None], -1e9, 0.0)
        x = self.wte(tokens) + self.wpe(positions)
        grown = []
        for block, cache in zip(self.h, caches):
            x, cache = block(x, mask, cache)
            grown.append(cache)
        return paddle.matmul(self.ln_f(x[:, -1]), self.wte.weight, transpose_y=True), grown

    def generate(self, tokens, limit):
        """Extend one prompt by the likeliest token, `limit` times or until the text ends."""
        fresh, caches = tokens, self.empty_caches(1)
        for _ in range(limit):
            scores, caches = self(fresh, caches)
            fresh = scores.argmax(-1, keepdim=True)
            if fresh[0, 0] == self.end_token:
                break
            tokens = paddle.concat([tokens, fresh], axis=1)
        return tokens


def compile_generation(model):
    """One graph for prompts of any length and for any limit, which is a tensor for that reason."""
    specs = [InputSpec([1, None], "int64"), InputSpec([], "int64")]
    return paddle.jit.to_static(model.generate, input_spec=specs, full_graph=True)


def load(name):
    """The model and its tokenizer, from a folder or from Hugging Face."""
    from huggingface_hub import snapshot_download
    from safetensors.numpy import load_file
    from tokenizers import Tokenizer

    files = ["config.json", "model.safetensors", "tokenizer.json"]
    folder = Path(name if Path(name).is_dir() else snapshot_download(name, allow_patterns=files))
    with paddle.LazyGuard():
        model = GPT2(json.loads((folder / "config.json").read_bytes()))
    stored = load_file(folder / "model.safetensors")
    weights = {key.removeprefix("transformer."): value for key, value in stored.items()}
    model.set_state_dict({key: weights[key] for key in model.state_dict()})
    model.eval()
    return model, Tokenizer.from_file(folder / "tokenizer.json").compile()


def timed(generate, tokens, limit):
    start = time.perf_counter()
    result = generate(paddle.to_tensor([tokens]), paddle.to_tensor(limit))[0].tolist()
    return result, time.perf_counter() - start


@paddle.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument(
        "prompts", nargs="*", default=["The harbour was full of", "To read a page, a computer must"]
    )
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name or a folder")
    parser.add_argument("--tokens", type=int, default=30, help="the most to add to a prompt")
    options = parser.parse_args()
    model, tokenizer = load(options.model)
    prompts = [tokenizer.encode(prompt).ids or [model.end_token] for prompt in options.prompts]
    if (longest := max(map(len, prompts)) + options.tokens) > model.max_length:
        parser.error(f"the model reads {model.max_length} tokens at most, not {longest}")

    eager = [timed(model.generate, tokens, options.tokens) for tokens in prompts]
    generate = compile_generation(model)
    print(f"Compiled in {timed(generate, prompts[0], 1)[1]:.1f} s")
    for tokens, (expected, eager_seconds) in zip(prompts, eager):
        result, seconds = timed(generate, tokens, options.tokens)
        if result != expected:
            raise SystemExit(f"Compiled code gave {result}, and eager code {expected}")
        print(f"\n{tokenizer.decode(result)!r}")
        print(f"{seconds:.2f} s compiled, {eager_seconds:.2f} s eager, with the same tokens")
    print(f"\n{paddle.jit.report(generate)}")


if __name__ == "__main__":
    main()
