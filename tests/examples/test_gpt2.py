"""The GPT-2 example, with tiny random weights."""

import numpy as np
import pytest

import sampan as paddle
from engines import DEFAULT
from example_programs import load_example

gpt2 = load_example("gpt2")
SIZES = {"n_embd": 16, "n_head": 2, "n_layer": 2, "n_positions": 32, "vocab_size": 50}


@pytest.fixture
def model():
    paddle.seed(1)
    model = gpt2.GPT2({**SIZES, "layer_norm_epsilon": 1e-5, "eos_token_id": 49})
    # With its first weights the model would repeat one token.
    model.wpe.weight.set_value(paddle.randn([32, 16]))
    model.eval()
    with paddle.no_grad():
        yield model


def test_the_cache_changes_no_score(model):
    tokens = paddle.to_tensor([[3, 1, 4, 1, 5, 9]])
    _, caches = model(tokens[:, :4], model.empty_caches(1))
    whole, _ = model(tokens, model.empty_caches(1))
    np.testing.assert_allclose(model(tokens[:, 4:], caches)[0], whole, atol=1e-5)


def test_generation_is_one_graph_for_every_prompt_and_limit(model):
    generate = gpt2.compile_generation(model)
    for prompt, limit in [([3, 1, 4], 8), ([7], 5), ([2, 7, 1, 8, 2, 8], 3), ([5, 6], 0)]:
        arguments = paddle.to_tensor([prompt]), paddle.to_tensor(limit)
        result = generate(*arguments)
        assert result.shape == [1, len(prompt) + limit]
        assert result.tolist() == model.generate(*arguments).tolist()
    (graph,) = paddle.jit.report(generate).graphs
    assert (graph.backend, graph.calls) == (DEFAULT, 4)
    assert [node.op.name for node in graph.program.walk()].count("while") == 1


def test_generation_stops_before_the_end_token(model):
    arguments = paddle.to_tensor([[3, 1, 4]]), paddle.to_tensor(12)
    added = model.generate(*arguments)[0, 3:].tolist()
    model.end_token = max(added, key=added.index)
    kept = added[: added.index(model.end_token)]
    assert kept
    assert gpt2.compile_generation(model)(*arguments).tolist() == [[3, 1, 4, *kept]]
