"""Module paths that Paddle has and Sampan's own tree has not, such as `paddle.base.core`.

To provide one, write a module under `sampan/compat/` (or pick an existing one) and add a row:

    "base.core": "sampan.compat.core",

The path then works in imports, as an attribute and in pickles, under `paddle` and `sampan` alike,
and its module loads on first use. A parent without a row (`base`) is an empty package. A module of
Sampan's own tree wins over a row, and a function keeps its name when a row shares it
(`amp.auto_cast`). For a name that must import and cannot work, see `placeholders`.
"""


def _homes(public: str, package: str, modules: str) -> dict[str, str]:
    """Paddle defines its public classes in these modules, so pickles and imports name them."""
    return {f"{package}.{module}": f"sampan.{public}" for module in modules.split()}


PRIVATE_PATHS: dict[str, str] = {
    **_homes("nn", "nn", "clip decode"),
    **_homes("nn", "nn.layer", "activation common container conv distance layers loss norm"),
    **_homes("nn", "nn.layer", "pooling rnn transformer vision"),
    **_homes("nn.initializer", "nn.initializer", "assign bilinear constant dirac kaiming normal"),
    **_homes("nn.initializer", "nn.initializer", "orthogonal uniform xavier"),
    **_homes("optimizer", "optimizer", "adadelta adagrad adam adamax adamw asgd lamb lbfgs"),
    **_homes("optimizer", "optimizer", "momentum nadam optimizer radam rmsprop rprop sgd"),
    **_homes("io", "io", "reader dataloader.batch_sampler dataloader.dataset dataloader.sampler"),
    **_homes("tensor", "tensor", "linalg manipulation math ops random stat"),
    "random": "sampan.framework.random",
    "io.dataloader.collate": "sampan.io.collate",
    "io.dataloader.worker": "sampan.io.workers",
    "distributed.communication.group": "sampan.distributed.groups",
    **_homes("amp.casting", "amp", "auto_cast"),
    **_homes("metric", "metric", "metrics"),
    **_homes("vision.transforms", "vision.transforms", "transforms"),
}
