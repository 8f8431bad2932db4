"""Short training programs that run alike on Paddle and on Sampan.

To record them on real Paddle: `PYTHON tests/recorded/training.py`.
"""

# ruff: noqa: E501
import json
import zlib
from pathlib import Path

import numpy as np

RESULTS = Path(__file__).parent / "results" / "training.json"

# `P` is the list [weight, bias, scalar]; the bias has half the rate and is never clipped.
OPTIMIZERS = """
SGD(0.1, P)
SGD(0.1, P, 0.1, nn.ClipGradByGlobalNorm(0.5))
SGD(0.1, P, L1Decay(0.1), nn.ClipGradByNorm(0.5))
SGD(lr.StepDecay(0.1, 2), P, grad_clip=nn.ClipGradByValue(0.3, -0.1))
SGD(0.1, [{"params": P[:1], "learning_rate": 0.3, "weight_decay": 0.5}, {"params": P[2:]}], 0.1, nn.ClipGradByGlobalNorm(0.5))
Momentum(0.1, 0.8, P)
Momentum(0.1, 0.8, P, True, L2Decay(0.1))
Momentum(0.1, 0.8, regularized(P), weight_decay=0.1)
Adam(0.1, parameters=P)
Adam(0.1, 0.5, 0.6, 0.1, P, 0.1, amsgrad=True)
AdamW(lr.CosineAnnealingDecay(0.1, 9), parameters=P, weight_decay=0.3)
AdamW(0.1, parameters=regularized(P), weight_decay=0.3, apply_decay_param_fun=lambda n: "w" in n)
AdamW(0.1, parameters=[{"params": P[:1], "weight_decay": 0.0, "beta2": 0.9}, {"params": P[2:], "learning_rate": 2.0, "weight_decay": 0.01, "beta2": 0.999}])
Adamax(0.1, epsilon=0.1, parameters=P)
Adagrad(0.1, 0.1, P, initial_accumulator_value=0.2)
Adadelta(0.5, 0.01, 0.9, P)
RMSProp(0.1, parameters=P)
RMSProp(0.1, 0.8, 0.1, 0.5, True, P)
ASGD(0.1, 3, P)
Rprop(0.1, (0.02, 0.15), P)
Lamb(0.1, parameters=P)
Lamb(0.1, parameters=P, exclude_from_weight_decay_fn=lambda p: p.ndim == 1)
Lamb(0.1, 0.0, parameters=P, always_adapt=True)
NAdam(0.1, momentum_decay=0.3, parameters=P)
RAdam(0.1, beta2=0.9, parameters=P)
""".strip().splitlines()

SCHEDULES = """
NoamDecay(8, 3)
PiecewiseDecay([2, 5], [1.0, 2.0, 3.0])
NaturalExpDecay(0.1, 0.5)
InverseTimeDecay(0.1, 0.5)
PolynomialDecay(0.1, 5, 0.01, 2.0)
PolynomialDecay(0.1, 4, cycle=True)
LinearWarmup(0.5, 3, 0.0, 0.1)
LinearWarmup(CosineAnnealingDecay(0.1, 6), 3, 0.01, 0.1)
LinearWarmup(StepDecay(0.1, 2), 3, 0.0, 0.1, last_epoch=4)
ExponentialDecay(0.1, 0.5)
MultiStepDecay(0.1, [2, 5])
StepDecay(0.1, 3, 0.5)
LambdaDecay(0.1, lambda epoch: 0.9**epoch)
MultiplicativeDecay(0.1, lambda epoch: 1 / (epoch + 1))
ReduceOnPlateau(0.1, patience=1, cooldown=2, min_lr=0.002)
ReduceOnPlateau(0.1, "max", 0.5, 0, 0.5, "abs")
CosineAnnealingDecay(0.1, 4, 0.01)
CosineAnnealingWarmRestarts(0.1, 3)
CosineAnnealingWarmRestarts(0.1, 2, 2, 0.01)
OneCycleLR(0.1, 13)
OneCycleLR(0.1, 14, 10.0, 0.001, 0.25, "linear", True)
CyclicLR(0.1, 0.5, 2, 3)
CyclicLR(0.1, 0.5, 2, mode="triangular2")
CyclicLR(0.1, 0.5, 2, mode="exp_range", exp_gamma=0.9)
CyclicLR(0.1, 0.5, 2, scale_fn=lambda cycle: 1 / cycle)
LinearLR(0.1, 4, 0.2, 0.8)
""".strip().splitlines()

MODELS = """
resnet18(num_classes=3)
resnext50_32x4d(num_classes=0, with_pool=False)
mobilenet_v1(scale=0.25, num_classes=3)
mobilenet_v2(scale=0.35, num_classes=3)
mobilenet_v3_small(num_classes=3)
mobilenet_v3_large(scale=0.5, num_classes=3)
LeNet()
alexnet(num_classes=0)
vgg11(batch_norm=True, num_classes=0, with_pool=False)
squeezenet1_0(num_classes=12)
squeezenet1_1(num_classes=12, with_pool=False)
densenet121(num_classes=3, bn_size=1, dropout=0.1)
googlenet(num_classes=3)
inception_v3(num_classes=3)
shufflenet_v2_x0_25(num_classes=3)
shufflenet_v2_swish(num_classes=0)
""".strip().splitlines()


def build(paddle, case):
    """Return the optimizer of a case, its parameters, and a function that takes one step."""
    nn, start = paddle.nn, np.random.default_rng(0)

    def parameter(name, shape, **options):
        values = nn.initializer.Assign(np.asarray(start.normal(size=shape), "float32"))
        attr = paddle.ParamAttr(name, values, **options)
        return paddle.create_parameter(shape, "float32", attr=attr)

    def regularized(parameters):
        parameters[0].regularizer = paddle.regularizer.L1Decay(0.2)
        return parameters

    with paddle.utils.unique_name.guard():
        w, b = parameter("w", [3, 2]), parameter("b", [2], learning_rate=0.5, need_clip=False)
        s = parameter("s", [])
    names = {**vars(paddle.optimizer), **vars(paddle.regularizer), "paddle": paddle, "nn": nn}
    optimizer = eval(case, {**names, "P": [w, b, s], "regularized": regularized})

    def step(x):
        loss = (((x @ w + b) * s - 1) ** 2).mean()
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        return loss

    return optimizer, [w, b, s], step


def train(paddle, optimizer, step, steps):
    for index in steps:
        step(paddle.to_tensor(np.random.default_rng(index).normal(size=(4, 3)), "float32"))
        if not isinstance(optimizer._learning_rate, float):
            optimizer._learning_rate.step()


def optimize(paddle, case, wrap=lambda step: step):
    """The parameters and the optimizer's state after eight steps."""
    optimizer, parameters, step = build(paddle, case)
    train(paddle, optimizer, wrap(step), range(8))
    state = {**{p.name: p for p in parameters}, **optimizer.state_dict()}
    state.pop("LR_Scheduler", None)
    # Paddle numbers the accumulators of one name, so that later cases would not end in 0.
    return {key.rstrip("0123456789"): value.tolist() for key, value in state.items()}


def schedule(paddle, case):
    scheduler, rates = eval(case, dict(vars(paddle.optimizer.lr))), []
    for loss in [3.0, 2.0, 2.0, 2.5, 2.0, 4.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0]:
        rates.append(float(scheduler()))
        scheduler.step(loss) if "Plateau" in case else scheduler.step()
    return rates


def classify(paddle, case):
    """A checksum of the model's keys and shapes, and its first outputs with seeded weights."""
    model, rng = eval(case, dict(vars(paddle.vision.models))), np.random.default_rng(0)
    state = model.state_dict()
    for key, value in sorted(state.items()):
        noise = rng.random(tuple(value.shape), "float32") - 0.5
        scale = (12 * value.shape[0] / noise.size) ** 0.5
        value.set_value(
            noise * scale if value.ndim > 1 else noise / 2 + key.endswith(("weight", "variance"))
        )
    model.eval()
    size = {"alexnet": 70, "googlenet": 224, "inception_v3": 80}.get(case.partition("(")[0], 40)
    shape = (1, 1, 28, 28) if "LeNet" in case else (1, 3, size, size)
    with paddle.no_grad():
        output = model(paddle.to_tensor(rng.random(shape, "float32")))
    output = paddle.concat(output) if isinstance(output, tuple) else output
    layout = [(key, list(value.shape)) for key, value in state.items()], list(output.shape)
    return {"layout": zlib.crc32(repr(layout).encode()), "output": output.flatten()[:12].tolist()}


def recorded(case):
    return json.loads(RESULTS.read_text())[case]


if __name__ == "__main__":
    import paddle

    programs = [(optimize, OPTIMIZERS), (schedule, SCHEDULES), (classify, MODELS)]
    results = {case: run(paddle, case) for run, cases in programs for case in cases}
    exact = json.dumps(results)
    short = json.loads(exact, parse_float=lambda text: float(f"{float(text):.7g}"))
    rows = [f"{json.dumps(case)}: {json.dumps(result)}" for case, result in short.items()]
    RESULTS.write_text("{\n" + ",\n".join(rows) + "\n}\n")
