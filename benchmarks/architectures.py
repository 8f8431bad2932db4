"""The standard workloads as functions of their weights, written once for PyTorch and JAX.

`f` has the framework's ops, and `w` the weights under the names of Paddle's `state_dict`.
"""

# For each block of MobileNetV3-Small: its stride, and whether it has hardswish rather than ReLU.
_BLOCKS = [(2, False), (2, False), (1, False), (2, True), *[(1, True)] * 4, (2, True)]
_BLOCKS += [(1, True)] * 2


def is_statistic(name):
    return name.endswith(("._mean", "._variance"))


def _linear(f, w, name, x):
    return f.linear(x, w[f"{name}.weight"], w[f"{name}.bias"])


def _conv(f, w, name, x, stride=1):
    weight = w[f"{name}.weight"]
    groups = x.shape[1] // weight.shape[1]
    return f.conv(x, weight, w.get(f"{name}.bias"), stride, weight.shape[2] // 2, groups)


def _norm(f, w, name, x, epsilon=1e-5):
    parts = (w[f"{name}.{part}"] for part in ("_mean", "_variance", "weight", "bias"))
    return f.batch_norm(x, *parts, epsilon)


def mlp(f, w, x):
    return _linear(f, w, "4", f.relu(_linear(f, w, "2", f.relu(_linear(f, w, "0", x)))))


def encoder(f, w, x):
    def heads(y):
        return y.reshape(*y.shape[:2], 4, -1).swapaxes(1, 2)

    for layer in (f"layers.{number}" for number in range(4)):
        q, k, v = (heads(_linear(f, w, f"{layer}.self_attn.{part}_proj", x)) for part in "qkv")
        mixed = f.attention(q, k, v).swapaxes(1, 2).reshape(x.shape)
        x = x + _linear(f, w, f"{layer}.self_attn.out_proj", mixed)
        x = f.layer_norm(x, w[f"{layer}.norm1.weight"], w[f"{layer}.norm1.bias"])
        x = x + _linear(f, w, f"{layer}.linear2", f.gelu(_linear(f, w, f"{layer}.linear1", x)))
        x = f.layer_norm(x, w[f"{layer}.norm2.weight"], w[f"{layer}.norm2.bias"])
    return x


def resnet18(f, w, x):
    x = f.max_pool(f.relu(_norm(f, w, "bn1", _conv(f, w, "conv1", x, 2))))
    for block in (f"layer{stage}.{number}" for stage in range(1, 5) for number in range(2)):
        stride = 2 if f"{block}.downsample.0.weight" in w else 1
        y = f.relu(_norm(f, w, f"{block}.bn1", _conv(f, w, f"{block}.conv1", x, stride)))
        y = _norm(f, w, f"{block}.bn2", _conv(f, w, f"{block}.conv2", y))
        if stride == 2:
            x = _norm(f, w, f"{block}.downsample.1", _conv(f, w, f"{block}.downsample.0", x, 2))
        x = f.relu(x + y)
    return _linear(f, w, "fc", x.mean((2, 3)))


def mobilenet_v3(f, w, x):
    def unit(name, y, stride=1):
        return _norm(f, w, f"{name}.1", _conv(f, w, f"{name}.0", y, stride), 1e-3)

    x = f.hardswish(unit("conv", x, 2))
    for number, (stride, hard) in enumerate(_BLOCKS):
        block, activate = f"blocks.{number}", f.hardswish if hard else f.relu
        y = activate(unit(f"{block}.expand_conv", x)) if number else x
        y = activate(unit(f"{block}.bottleneck_conv", y, stride))
        if f"{block}.mid_se.fc1.weight" in w:
            gate = f.relu(_conv(f, w, f"{block}.mid_se.fc1", y.mean((2, 3))[:, :, None, None]))
            y = y * f.hardsigmoid(_conv(f, w, f"{block}.mid_se.fc2", gate))
        y = unit(f"{block}.linear_conv", y)
        x = x + y if x.shape == y.shape else y
    x = f.hardswish(unit("lastconv", x)).mean((2, 3))
    return _linear(f, w, "classifier.3", f.hardswish(_linear(f, w, "classifier.0", x)))
