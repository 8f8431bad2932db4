"""A saved model is the one that Paddle would have written. Orders and names are Paddle 3.3.1's."""

import collections
import datetime
import logging
import random
import secrets
import threading
import time
import uuid
import warnings
from pathlib import Path

import numpy as np
import pytest
from sampan.base.layer_helper import LayerHelper

import sampan
import sampan.nn.functional as F
from sampan import nn
from sampan.formats.description import ModelError
from sampan.formats.model import load_model
from sampan.formats.saving import export_of_model, save_model, save_onnx
from sampan.formats.trials import onnx_runner
from sampan.jit import CaptureError, to_static
from sampan.pir_utils import DygraphOldIrGuard, DygraphPirGuard
from sampan.static import InputSpec
from saved_models import assert_arrays, call

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
ONE, ROWS = InputSpec([1]), InputSpec([None, 2])
# The functions of these names below, as Paddle 3.3.1 and 2.6.2 save them.
STOPS = Path(__file__).parent / "stops"
X = np.float32([[1, -2], [3, 4]])


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(params=[DygraphPirGuard, DygraphOldIrGuard], ids=["pir", "legacy"])
def each_format(request):
    with request.param():
        yield


def layer_of(forward, **attributes):
    layer = type("Net", (nn.Layer,), {"forward": forward})()
    for name, value in attributes.items():
        setattr(layer, name, value)
    return layer


def reloaded(target, spec=None, **options):
    sampan.jit.save(target, "net", spec, **options)
    return sampan.jit.load("net")


def numbers(layer, *values):
    return [y.item() for y in call(layer, [np.float32([value]) for value in values])]


def input_names():
    return load_model("net").description.input_names


def ones():
    return nn.Linear(2, 2, nn.initializer.Constant(1.0), False)


def test_outputs_are_the_distinct_tensors_in_key_order(each_format):
    def forward(x):
        twice = x * 2
        inner = collections.OrderedDict(y=twice, b=[x * 3, None, "text", 4.0, True, np.ones(2)])
        return {"z": x * 5, "a": inner, "m": (twice, x.shape[0], f"{x}")}

    assert numbers(reloaded(forward, [ONE]), 1) == [3, 2, 5]
    assert numbers(reloaded(lambda x: (x.shape[0], 7, float(x[0])), [InputSpec([None])]), 3) == [
        1,
        3,
    ]
    with pytest.raises(ValueError, match="returns no tensor"):
        reloaded(lambda x: 3, [ONE])


def test_inputs_are_in_key_order_and_named_after_their_places(each_format):
    def forward(batch, gain, pair, *rest):
        assert list(batch) == ["z", "a"]
        return batch["z"] * gain + batch["a"][0] * 10 + batch["a"][1] + pair[0] * pair[1] * rest[0]

    spec = [{"z": ONE, "a": [ONE, ONE]}, 100, (InputSpec([1], name="z"), ONE), ONE]
    assert numbers(reloaded(forward, spec), 1, 2, 3, 4, 10, 100) == [4312]
    assert input_names() == ["a_0", "a_1", "z_1", "z", "pair_1", "rest_0"]


def test_names_come_from_the_spec_of_to_static_and_are_distinct():
    named = [InputSpec([1], name="u"), InputSpec([1], name="v")]
    reloaded(to_static(lambda a, b: a - b, named), [ONE, ONE])
    assert input_names() == ["u", "v"]
    with pytest.raises(ValueError, match="several inputs the name 'u'"):
        reloaded(lambda a, b: a - b, [named[0], named[0]])


@pytest.mark.parametrize("full_graph", [True, False])
def test_keywords_of_the_last_call_follow_the_signature(full_graph):
    def forward(self, x, z=None, gain=2.0, a=None):
        return x * 1000 + z * 100 + a * 10 + gain

    net, one = to_static(layer_of(forward), full_graph=full_graph), sampan.ones([1])
    net(a=one, z=one, x=one, gain=5.0)
    assert numbers(reloaded(net), 1, 2, 3) == [1235]
    assert input_names() == ["x", "z", "a"]


@pytest.mark.parametrize(
    "function",
    [
        F.dropout,
        F.dropout2d,
        F.alpha_dropout,
        F.rrelu,
        lambda x, training: F.dropout(x, 0.25, training=training, mode="downscale_in_infer"),
        lambda x, training: F.scaled_dot_product_attention(x, x, x, None, 0.5, False, training),
        lambda x, training: F.batch_norm(
            x, x[0, :, 0, 0] * 0, x[0, :, 0, 0] ** 2, training=training
        ),
    ],
)
def test_training_behaviour_is_off(function):
    x = np.linspace(-2, 1, 16, dtype="float32").reshape(2, 2, 2, 2)
    loaded = reloaded(lambda x: function(x, training=True), [InputSpec(x.shape)])
    assert_arrays(call(loaded, [x]), [function(sampan.to_tensor(x), training=False).numpy()])


class Ranker(nn.Layer):
    def __init__(self):
        super().__init__()
        self.shared, self.own = ones(), ones()

    def forward(self, x):
        return self.shared(x)

    @to_static(input_spec=[ROWS], full_graph=True)
    def embed(self, y):
        return self.own(self.shared(y)) * (0 if self.training else 7)


def test_every_compiled_method_is_saved_and_shares_the_weights(each_format):
    net = Ranker()
    for loaded in (reloaded(net, [ROWS]), reloaded(sampan.jit.load("."))):
        assert len(loaded.parameters()) == 2
        assert_arrays(call(loaded.embed, [X]), call(net.eval().embed, [X]))
    loaded.parameters()[0].set_value(np.zeros([2, 2], "float32"))
    assert not loaded.embed(y=X).any()


def test_methods_can_be_saved_alone():
    expected = call(Ranker().eval().embed, [X])
    loaded = reloaded(Ranker(), skip_forward=True)
    assert_arrays(call(loaded.embed, [X]), expected)
    with pytest.raises(ValueError, match=r"has the methods \['embed'\]"):
        loaded(X)
    assert_arrays(call(reloaded(Ranker().embed), [X]), expected)


def test_a_method_that_cannot_be_saved_is_reported():
    net = ones()
    net.step = to_static(lambda x: x)
    with pytest.warns(UserWarning, match="method step is not saved.*input_spec"):
        assert not hasattr(reloaded(net, [ROWS]), "step")


def test_other_files_beside_a_model_do_not_become_part_of_it(tmp_path):
    net = Ranker()
    reloaded(net, [ROWS])
    (tmp_path / "net.config.json").write_text("{}")
    net.shared.weight.set_value(X)
    loaded = reloaded(net.shared, [ROWS])
    assert len(loaded.parameters()) == 1
    with pytest.raises(ModelError, match="from another save"):
        loaded.embed(X)


def test_loaded_models_train_beside_new_layers():
    with sampan.utils.unique_name.guard():
        sampan.jit.save(ones(), "net", [ROWS])
    with sampan.utils.unique_name.guard():
        net = nn.Sequential(sampan.jit.load("net"), sampan.jit.load("net"), ones())
    assert [p.name for p in net.parameters()] == [f"linear_0.w_0{n}" for n in ("_0", "_1", "")]
    net(sampan.ones([1, 2])).sum().backward()
    sampan.optimizer.Adam(0.1, parameters=net.parameters()).step()
    np.testing.assert_allclose([p.numpy() for p in net.parameters()], 0.9, 1e-5)


def frozen(self, x):
    with sampan.no_grad():
        features = self.a(x)
    return self.b(features)


def flagged(self, x):
    features = self.a(x)
    features.stop_gradient = True
    return self.b(features)


def shared(self, x):
    features = self.a(x)
    return self.b(features.detach()) + features


def tied(self, x):
    return self.b(x @ self.a.weight.detach()) + self.a(x)


def overwritten(self, x):
    features = self.a(x)
    with sampan.no_grad():
        features.scale_(3)
    return self.b(features)


def through_a_number(self, x):
    return self.b(x) * float(self.a(x).sum())


def in_a_branch(self, x):
    features = self.a(x)
    if features.sum() > 0:
        features = features.detach() * 2 + features
    return self.b(features)


def in_a_loop(self, x):
    features = self.a(x)
    while features.sum() < 100:
        features = self.b(features) + features.detach()
    return features


def gradients(net):
    x = sampan.to_tensor(X, stop_gradient=False)
    net(x).sum().backward()
    leaves = [x, *sorted(net.parameters(), key=lambda p: p.name)]
    return [leaf.grad.tolist() for leaf in leaves if leaf.grad is not None]


@pytest.mark.parametrize(
    "forward",
    [frozen, flagged, shared, tied, overwritten, through_a_number, in_a_branch, in_a_loop],
)
def test_the_gradient_stops_where_it_did(forward, each_format):
    with sampan.utils.unique_name.guard():
        net = layer_of(forward, a=ones(), b=ones())
    assert gradients(reloaded(net, [ROWS])) == gradients(net)


def test_a_frozen_part_takes_its_weights_directly():
    reloaded(layer_of(frozen, a=ones(), b=ones()), [ROWS])
    assert "1.assign" not in Path("net.json").read_text()


@pytest.mark.parametrize("name", ["frozen-3", "shared-3", "tied-3", "shared-2"])
def test_the_gradient_stops_where_paddle_wrote_that_it_does(name):
    with sampan.utils.unique_name.guard():
        net = layer_of(globals()[name.partition("-")[0]], a=ones(), b=ones())
    assert gradients(sampan.jit.load(STOPS / name)) == gradients(net)


@pytest.mark.parametrize("suffix", ["json", "pdmodel"])
def test_a_file_of_the_first_release_loads_as_it_did(suffix):
    """It returned {"z": a(x) rounded to bfloat16, "n": 3, "a": b(x.detach())}."""
    loaded, x = sampan.jit.load(STOPS / f"release.{suffix}"), sampan.ones([1, 2])
    x.stop_gradient = False
    z, n, a = loaded(x=x)
    assert (z.tolist(), n.item(), a.tolist()) == ([[2, 2]], 3, [[4, 4]])
    assert sampan.grad(z + a, x)[0].tolist() == [[6, 6]]


def test_an_optimizer_of_the_first_release_resumes_on_a_loaded_model():
    """Its keys have the names of the model file, without the suffix of a loaded parameter."""
    loaded = sampan.jit.load(STOPS / "release.json")
    optimizer = sampan.optimizer.Momentum(0.1, parameters=loaded.parameters())
    optimizer.set_state_dict(sampan.load(STOPS / "release.pdopt"))
    expected = {f"{x.name}_velocity_0": [[1, 1], [1, 1]] for x in loaded.parameters()}
    assert {key: x.tolist() for key, x in optimizer.state_dict().items()} == expected
    zeros = {name: sampan.zeros([2, 2]) for name in ("linear_0.w_0", "linear_1.w_0")}
    assert loaded.set_state_dict(zeros, use_structured_name=False) == ([], [])


def test_the_state_of_a_new_layer_is_not_taken_for_a_loaded_one():
    loaded = sampan.jit.load(STOPS / "release.json")
    head = nn.Linear(2, 2, "linear_0.w_0", False)
    optimizer = sampan.optimizer.Momentum(0.1, parameters=[*loaded.parameters(), head.weight])
    optimizer.set_state_dict({"linear_0.w_0_velocity_0": sampan.ones([2, 2])})
    assert list(optimizer.state_dict()) == ["linear_0.w_0_velocity_0"]


def writes(self, x):
    return sampan.assign(self.total + x, self.total)


def rebinds(self, x):
    self.total = self.total + 1
    return self.total * x


def starts_empty(self, x):
    self.state = x if self.state is None else self.state + x
    return self.state


def appends(self, x):
    self.past.append(x)
    return sampan.add_n(self.past)


def counts(self, x):
    self.calls += 1
    return x * self.calls


@pytest.mark.parametrize("forward", [writes, rebinds, starts_empty, appends, counts])
def test_state_that_a_file_cannot_update_is_reported(forward):
    net = layer_of(forward, total=sampan.zeros([1]), state=None, past=[], calls=0)
    with pytest.warns(UserWarning, match="does not update the buffer"):
        assert numbers(reloaded(net, [ONE]), 5) == [5]
    assert (net.total.item(), net.state, net.past) == (0, None, [])


def test_a_cache_is_no_state():
    def forward(self, x):
        if self.table is None:
            self.table = sampan.full([1], 3.0)
        self.last = x * self.table
        return self.last

    assert numbers(reloaded(layer_of(forward, table=None), [ONE]), 2) == [6]


def test_a_count_of_calls_is_no_state():
    def forward(self, x):
        self.calls += 1
        return self.inner(x)

    assert_arrays(
        call(reloaded(layer_of(forward, calls=0, inner=ones()), [ROWS]), [X]), [X @ np.ones_like(X)]
    )


def test_a_hook_on_a_gradient_is_reported():
    def forward(x):
        x.register_hook(lambda grad: -grad)
        return x * 2

    with pytest.warns(UserWarning, match="custom gradient of a tensor's hook"):
        assert numbers(reloaded(forward, [ONE]), 1) == [2]


def test_a_custom_gradient_is_reported():
    class Reversed(sampan.autograd.PyLayer):
        @staticmethod
        def forward(ctx, x):
            return x * 2

        @staticmethod
        def backward(ctx, grad):
            return -grad

    with pytest.warns(UserWarning, match="custom gradient Reversed.backward is not saved"):
        loaded = reloaded(lambda x: Reversed.apply(x), [ONE])
    x = sampan.to_tensor([1.0], stop_gradient=False)
    assert sampan.grad(loaded(x), x)[0].item() == 2


def test_code_takes_its_export_branch():
    def forward(x):
        framework = sampan.base.framework
        asked = framework.in_dygraph_mode, framework.in_pir_mode, framework.in_dynamic_or_pir_mode
        return [x * ask() for ask in asked]

    assert numbers(reloaded(forward, [ONE]), 1) == [0, 1, 1]
    with DygraphOldIrGuard():
        assert numbers(reloaded(forward, [ONE]), 1) == [0, 0, 0]
    assert numbers(to_static(forward, full_graph=True), 1) == [1, 0, 1]


def nms(boxes, scores, op="multiclass_nms3"):
    attrs = {"score_threshold": 0.3, "nms_top_k": 10, "keep_top_k": 6, "nms_threshold": 0.5}
    attrs |= {"normalized": False, "nms_eta": 1.0, "background_label": -1}
    helper = LayerHelper(op, **locals())
    if sampan.in_dynamic_mode():
        flat = [part for pair in attrs.items() for part in pair]
        return sampan._legacy_C_ops.multiclass_nms3(boxes, scores, None, *flat)
    rows = helper.create_variable_for_type_inference(dtype=helper.input_dtype("boxes"))
    index, counts = [helper.create_variable_for_type_inference("int32") for _ in range(2)]
    outputs = {"Out": rows, "Index": index, "NmsRoisNum": counts}
    helper.append_op(op, {"BBoxes": boxes, "Scores": scores}, outputs, attrs)
    rows.stop_gradient = True
    return rows, index, counts


def detections(batch):
    rng = np.random.default_rng(batch)
    corners = rng.uniform(0, 9, [batch, 5, 2]).astype("float32")
    return [np.concatenate([corners, corners + 8], 2), rng.random([batch, 2, 5], "float32")]


BOXES = [InputSpec([None, 5, 4]), InputSpec([None, 2, 5])]


def test_append_op_computes_what_the_op_does():
    assert_arrays(call(reloaded(nms, BOXES), detections(2)), call(nms, detections(2)))


def test_an_export_branch_that_fails_gives_way_to_the_eager_one():
    with pytest.warns(UserWarning, match="does not support the op 'my_own_nms'"):
        loaded = reloaded(nms, [*BOXES, "my_own_nms"])
    assert_arrays(call(loaded, detections(2)), call(nms, detections(2)))


def test_what_reaches_no_output_does_not_stop_a_save(capsys):
    logger = logging.getLogger("net")

    def forward(x):
        start, today = time.perf_counter(), datetime.datetime.now()
        logging.getLogger(__name__).debug("entered at %s", today.isoformat())
        if logger.isEnabledFor(logging.ERROR) and x.sum() > 0:
            logger.error(f"mean {x.mean()} of {x.shape}")
        with warnings.catch_warnings():
            warnings.simplefilter("always")
            warnings.warn("deprecated", stacklevel=1)
        skip = random.random() < 0.1, np.random.rand(3), np.random.default_rng().integers(4)
        print(skip, sampan.rand([1]), round(time.perf_counter() - start, 3), time.strftime("%H"))
        logger.info("%s in %s", uuid.uuid4().hex, threading.current_thread().name)
        logger.info("%s in %s", secrets.token_hex(4), threading.get_ident())
        random.shuffle([1, 2])
        logger.info("peak %.2f", x.numpy().max())
        return x * 2

    assert numbers(reloaded(forward, [ONE]), 1) == [2]
    sampan.onnx.export(forward, "net", [ONE])
    assert not capsys.readouterr().out


@pytest.mark.parametrize(
    "forward",
    [
        lambda x: x + time.time(),
        lambda x: x + int(uuid.uuid4().hex[:12], 16) / 2**48,
        lambda x: x * 2 if random.random() < 0.1 else x * 3,
        lambda x: x * random.choice([2, 3]),
        lambda x: x + sampan.to_tensor(np.random.rand(1), "float32"),
    ],
)
def test_a_clock_or_draw_that_reaches_an_output_is_refused(forward):
    with pytest.raises(CaptureError, match="an output depends on"):
        reloaded(forward, [ONE])


@pytest.mark.parametrize(
    "forward",
    [
        lambda self, x: x.squeeze(),
        lambda self, x: x.squeeze([0, 2]),
        lambda self, x: F.softmax(self.head(x.squeeze()) * 2),
        lambda self, x: x.squeeze().sum(-1),
        lambda self, x: x.squeeze().reshape([-1, 2]),
    ],
)
def test_squeeze_over_an_open_size(forward):
    net = layer_of(forward, head=nn.Linear(2, 3))
    loaded = reloaded(net, [InputSpec([None, 2, 1])])
    for x in (X[:, :, None], X[:1, :, None]):
        assert_arrays(call(loaded, [x]), call(net, [x]))


@pytest.mark.parametrize(
    "forward",
    [
        lambda x: x.squeeze().sum(1),
        lambda x: x.squeeze().unsqueeze(0),
        lambda x: x.squeeze()[:, 0],
        lambda x: sampan.concat([x.squeeze()] * 2),
    ],
)
def test_a_squeeze_that_the_file_cannot_follow_fails_for_the_size_1(forward, each_format):
    loaded, x = reloaded(forward, [InputSpec([None, 2, 3, 1])]), np.ones([2, 2, 3, 1], "float32")
    assert_arrays(call(loaded, [x]), call(forward, [x]))
    with pytest.raises(ValueError, match=r"squeeze\(\) in the model would drop an open axis"):
        call(loaded, [x[:1]])


def test_a_squeeze_outlasts_a_conversion_and_fails_in_onnx():
    reloaded(lambda x: x.squeeze() * 2, [InputSpec([None, 2])])
    export = export_of_model(load_model("net"))
    assert call(sampan.jit.load(save_model(export, "old", "legacy")), [X[:1]])[0].shape == (2,)
    run = onnx_runner(save_onnx(export, "net.onnx"))
    assert run([X])[0].shape == X.shape
    with pytest.raises(Exception, match="would drop an open axis"):
        run([X[:1]])


@pytest.mark.parametrize("widths", [[0, 0, 0, 0, 1, 2, 3, 0], [0, 1, 2, 0, 0, 0, 1, 0]])
def test_padding_avoids_the_op_on_which_paddle_3_crashes(widths, each_format):
    def forward(x):
        return F.pad(x, widths, value=1.5)

    x = X.reshape(1, 1, 2, 2)
    loaded = reloaded(forward, [InputSpec([None, 1, None, 2])])
    assert_arrays(call(loaded, [x]), call(forward, [x]))
    assert all(op.kind != "pad" for op in load_model("net").description.body.walk())


def matrix_nms(boxes, scores):
    return sampan.vision.ops.matrix_nms(boxes, scores, 0.3, 0.2, 4, 3, False, 2.0, -1, True, True)


def proposals(boxes, scores):
    anchors, sizes = boxes[0], boxes[:, 0, 2:] * 2
    deltas = boxes.transpose([0, 2, 1])[..., None] / 20
    given = scores[:, :1, :, None], deltas, sizes, anchors, sampan.ones_like(anchors)
    return sampan.vision.ops.generate_proposals(*given, 4, 3, return_rois_num=True)


@pytest.mark.parametrize("forward", [matrix_nms, proposals])
def test_selections_with_an_open_batch(forward):
    loaded = reloaded(forward, BOXES)
    for batch in (1, 3):
        assert_arrays(call(loaded, detections(batch)), call(forward, detections(batch)))


def test_a_property_is_callable_and_is_left_out_of_the_file(tmp_path):
    class Net(sampan.nn.Linear):
        @sampan.jit.to_static(property=True)
        def rate(self):
            return 1.5

    net = Net(2, 3)
    assert (net.rate(), net.rate.is_property) == (1.5, True)
    with pytest.warns(UserWarning, match="the property rate is not saved"):
        sampan.jit.save(net, tmp_path / "m", [sampan.static.InputSpec([1, 2])])


class Trained(nn.Layer):
    def __init__(self):
        super().__init__()
        self.body, self.head = nn.Linear(2, 3), nn.Linear(3, 4)

    def forward(self, x, label):
        assert label.shape[0] == x.shape[0]
        hidden = self.body(x)
        scores = self.head(hidden)
        return {"scores": scores, "hidden": [hidden, 7], "loss": F.cross_entropy(scores, label)}


LABELS = np.int64([3, 0])
LABELLED = [ROWS, InputSpec([None], "int64")]


@pytest.mark.parametrize(
    ("choose", "positions"),
    [
        (lambda net, results: [-1, 0, 1, 1], [2, 0, 1, 1]),
        (lambda net, results: net.forward.outputs[:0:-1], [2, 1]),
        (lambda net, results: [results["loss"], results["hidden"][0]], [1, 0]),
    ],
)
def test_output_spec_chooses_and_orders_the_outputs(choose, positions, each_format):
    net = to_static(Trained(), LABELLED, backend="numpy", full_graph=True)
    results = net(*map(sampan.to_tensor, (X, LABELS)))
    outputs = [results["hidden"][0], results["loss"], results["scores"]]
    loaded = reloaded(net, output_spec=choose(net, results))
    assert_arrays(call(loaded, [X, LABELS]), [outputs[n].numpy() for n in positions])


def test_pruning_drops_the_inputs_and_the_weights_that_the_outputs_do_not_need(each_format):
    net = Trained()
    loaded = reloaded(net, LABELLED, output_spec=[0], input_names_after_prune=["x"])
    assert (input_names(), len(loaded.parameters())) == (["x"], 2)
    assert_arrays(call(loaded, [X]), [net.body(sampan.to_tensor(X)).numpy()])


def test_onnx_export_takes_an_output_spec():
    sampan.onnx.export(net := Trained(), "net", LABELLED, output_spec=[2])
    expected = net.head(net.body(sampan.to_tensor(X))).numpy()
    assert_arrays(onnx_runner(Path("net.onnx"))([X, LABELS]), [expected])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"output_spec": (0,)}, TypeError, "must be a list"),
        ({"output_spec": ["loss"]}, TypeError, "takes positions"),
        ({"output_spec": []}, ValueError, "at least one"),
        ({"output_spec": [3]}, ValueError, "position 3, of 3 outputs"),
        ({"output_spec": [sampan.ones([2, 9])]}, ValueError, "stands for 0 of"),
        ({"input_names_after_prune": ["x"]}, ValueError, r"lacks \['label'\]"),
        ({"input_names_after_prune": ["y"]}, ValueError, r"no inputs \['y'\]"),
    ],
)
def test_a_wrong_choice_of_outputs_or_inputs_saves_nothing(options, error, message):
    with pytest.raises(error, match=message):
        sampan.jit.save(Trained(), "net", LABELLED, **options)
    assert not list(Path().iterdir())
