"""paddlesci 1.4.0: Solver trains, evaluates and exports a network for Laplace's equation."""

import os

import numpy as np
import paddle
from stages import fix, load, seed, stage


def solver(make_optimizer, model=None, **options):
    import ppsci

    seed()
    model = fix((model or ppsci.arch.MLP)(("x", "y"), ("u",), 2, 8))
    square = ppsci.geometry.Rectangle((0.0, 0.0), (1.0, 1.0))
    loader = {"dataset": "IterableNamedArrayDataset", "iters_per_epoch": 1, "batch_size": 16}
    loss, own = ppsci.loss.MSELoss("mean"), {"u": lambda out: out["u"]}
    truth = {"u": lambda out: np.cos(out["x"]) * np.cosh(out["y"])}
    equations = ppsci.equation.Laplace(dim=2).equations
    constraints = [
        ppsci.constraint.InteriorConstraint(equations, {"laplace": 0}, square, loader, loss),
        ppsci.constraint.BoundaryConstraint(own, truth, square, loader, loss),
    ]
    validator = ppsci.validate.GeometryValidator(
        own,
        truth,
        square,
        {"dataset": "IterableNamedArrayDataset", "total_size": 16},
        loss,
        evenly=True,
        metric={"MSE": ppsci.metric.MSE()},
        name="all",
    )
    return ppsci.solver.Solver(
        model,
        {each.name: each for each in constraints},
        "output",
        make_optimizer(ppsci.optimizer)(model),
        epochs=4,
        iters_per_epoch=1,
        save_freq=2,
        device="cpu",
        validator={"all": validator},
        **options,
    )


def adam(optimizers):
    return optimizers.Adam(0.01)


def train(make_optimizer=adam, **options):
    made = solver(make_optimizer, **options)
    made.train()
    return made.eval()[0]


def predict():
    points = {name: np.linspace(0, 1, 3, dtype="float32")[:, None] for name in "xy"}
    return solver(adam).predict(points, return_numpy=True)["u"]


def export():
    solver(adam).export(
        [{name: paddle.static.InputSpec([None, 1], "float32", name) for name in "xy"}],
        "exported/model",
    )
    return sorted(os.listdir("exported"))


stage("import", load, "ppsci")
stage("Adam", train)
stage("resume", train, checkpoint_path="output/checkpoints/epoch_2")
stage("LBFGS", train, lambda optimizers: optimizers.LBFGS(max_iter=2))
stage("predict", predict)
stage("export", export)
