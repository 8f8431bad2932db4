"""The workloads as functions of their weights, written once for PyTorch and JAX.

`f` has the framework's ops, and `w` the weights under the names of Paddle's `state_dict`.
"""

# For each block of MobileNetV3-Small: its stride, and whether it has hardswish rather than ReLU.
_BLOCKS = [(2, False), (2, False), (1, False), (2, True), *[(1, True)] * 4, (2, True)]
_BLOCKS += [(1, True)] * 2
# The stride of each of the recogniser's convolutions.
_STRIDES = [2, 1, 1, 2, 1, (2, 1), 1, (1, 2), 1, (2, 1), 1]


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


def _unit(f, w, name, x, stride=1):
    return _norm(f, w, f"{name}.1", _conv(f, w, f"{name}.0", x, stride))


def _layer_norm(f, w, name, x):
    return f.layer_norm(x, w[f"{name}.weight"], w[f"{name}.bias"])


def _attention(f, w, layer, x, heads):
    projected = (_linear(f, w, f"{layer}.self_attn.{part}_proj", x) for part in "qkv")
    q, k, v = (y.reshape(*y.shape[:2], heads, -1).swapaxes(1, 2) for y in projected)
    mixed = f.attention(q, k, v).swapaxes(1, 2).reshape(x.shape)
    return _linear(f, w, f"{layer}.self_attn.out_proj", mixed)


def _feed_forward(f, w, layer, x):
    return _linear(f, w, f"{layer}.linear2", f.gelu(_linear(f, w, f"{layer}.linear1", x)))


def encoder(f, w, x):
    for layer in (f"layers.{number}" for number in range(4)):
        x = _layer_norm(f, w, f"{layer}.norm1", x + _attention(f, w, layer, x, 4))
        x = _layer_norm(f, w, f"{layer}.norm2", x + _feed_forward(f, w, layer, x))
    return x


def _normalizing_first(f, w, x, heads, layers):
    for layer in (f"encoder.layers.{number}" for number in range(layers)):
        x = x + _attention(f, w, layer, _layer_norm(f, w, f"{layer}.norm1", x), heads)
        x = x + _feed_forward(f, w, layer, _layer_norm(f, w, f"{layer}.norm2", x))
    return _layer_norm(f, w, "encoder.norm", x)


def vit(f, w, x):
    x = f.conv(x, w["patches.weight"], w["patches.bias"], 16, 0, 1)
    x = f.concat([w["token"], x.reshape(*x.shape[:2], -1).swapaxes(1, 2)], 1) + w["positions"]
    return _linear(f, w, "head", _normalizing_first(f, w, x, 6, 12)[:, 0])


def recogniser(f, w, x):
    for number, stride in enumerate(_STRIDES):
        x = f.hardswish(_unit(f, w, f"units.{number}", x, stride))
    x = _linear(f, w, "narrow", x.mean(2).swapaxes(1, 2))
    return _linear(f, w, "head", _normalizing_first(f, w, x, 8, 2))


def lstm(f, w, x):
    parts = ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
    cells = ("l0", "l0_reverse", "l1", "l1_reverse")
    y = f.lstm(x, [[w[f"lstm.{part}_{cell}"] for part in parts] for cell in cells])
    return _linear(f, w, "head", y.mean(1))


def detector(f, w, x):
    def unit(name, y, stride=1):
        return f.silu(_unit(f, w, name, y, stride))

    def partial(name, *given):
        y = unit(f"{name}.first", f.concat(given, 1) if given[1:] else given[0])
        parts = [y[:, : y.shape[1] // 2], y[:, y.shape[1] // 2 :]]
        for block in (f"{name}.blocks.{number}" for number in range(2)):
            if f"{block}.0.0.weight" in w:
                parts.append(parts[-1] + unit(f"{block}.1", unit(f"{block}.0", parts[-1])))
        return unit(f"{name}.last", f.concat(parts, 1))

    def stage(number, y):
        return partial(f"stages.{number}.1", unit(f"stages.{number}.0", y, 2))

    def head(name, y):
        y = _conv(f, w, f"{name}.2", unit(f"{name}.1", unit(f"{name}.0", y)))
        return y.reshape(*y.shape[:2], -1)

    fine = stage(1, stage(0, unit("stem", x, 2)))
    middle = stage(2, fine)
    pools = [unit("narrow", stage(3, middle))]
    for _ in range(3):
        pools.append(f.max_pool(pools[-1], 5, 1))
    coarse = unit("widen", f.concat(pools, 1))
    middle = partial("up.0", f.doubled(coarse), middle)
    fine = partial("up.1", f.doubled(middle), fine)
    middle = partial("down.0", unit("halve.0", fine, 2), middle)
    coarse = partial("down.1", unit("halve.1", middle, 2), coarse)
    return f.concat([head(f"heads.{at}", y) for at, y in enumerate((fine, middle, coarse))], 2)


yolo = detector


def resnet18(f, w, x):
    x = f.max_pool(f.relu(_norm(f, w, "bn1", _conv(f, w, "conv1", x, 2))), 3, 2)
    for block in (f"layer{stage}.{number}" for stage in range(1, 5) for number in range(2)):
        stride = 2 if f"{block}.downsample.0.weight" in w else 1
        y = f.relu(_norm(f, w, f"{block}.bn1", _conv(f, w, f"{block}.conv1", x, stride)))
        y = _norm(f, w, f"{block}.bn2", _conv(f, w, f"{block}.conv2", y))
        if stride == 2:
            x = _unit(f, w, f"{block}.downsample", x, 2)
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
