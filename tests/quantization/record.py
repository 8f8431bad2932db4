"""Quantises one model in each way. Run it with Paddle 2.6.2 to record `results.json`.

Paddle 3.3.1 fails to convert a model that its own quanter was trained in.
"""

import json
from pathlib import Path

import numpy as np

IMAGES = np.cos(np.arange(18.0)).reshape(2, 1, 3, 3).astype("float32")
RESULTS = Path(__file__).with_name("results.json")


def network(paddle):
    nn = paddle.nn
    head = nn.Sequential(nn.Flatten(), nn.Linear(8, 3))
    net = nn.Sequential(nn.Conv2D(1, 2, 2), nn.ReLU(), nn.quant.Stub(), head)
    for parameter in net.parameters():
        values = np.sin(np.arange(np.prod(parameter.shape)) + 1.0)
        parameter.set_value(values.reshape(parameter.shape).astype("float32"))
    return net


def stages(paddle, way):
    """Return what the model gives and holds on its way through training and conversion."""
    module, x, seen = paddle.quantization, paddle.to_tensor(IMAGES), {}
    if way == "QAT":
        factory = module.quanters.FakeQuanterWithAbsMaxObserver(moving_rate=0.8)
    else:
        factory = module.observers.AbsmaxObserver()
    method = getattr(module, way)(module.QuantConfig(activation=factory, weight=factory))
    original = network(paddle)
    original.train() if way == "QAT" else original.eval()
    model = method.quantize(original)
    for factor in (1, 2, 0.5):
        y = model(x * factor)
        seen[f"call {factor}"] = y
    y.sum().backward()
    seen["gradient"] = model[0].weight.grad
    model.eval()
    seen["eval"] = model(x * 3)
    seen |= {f"trained {key}": value for key, value in model.state_dict().items()}
    for remain_weight in (False, True):
        converted = method.convert(model, remain_weight=remain_weight)
        seen[f"converted {remain_weight}"] = converted(x * 3)
        seen |= {f"{remain_weight} {key}": value for key, value in converted.state_dict().items()}
    return {key: value.numpy().ravel().tolist() for key, value in seen.items()}


if __name__ == "__main__":
    import paddle
    import paddle.quantization.observers
    import paddle.quantization.quanters

    RESULTS.write_text(json.dumps({way: stages(paddle, way) for way in ("QAT", "PTQ")}) + "\n")
