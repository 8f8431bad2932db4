"""Graphs on a GPU. Two of JAX's CPU devices stand in for GPUs, and every transfer is counted."""

import copy
import importlib.util
import os
import pickle
import sys
import threading

import numpy as np
import pytest

import sampan as paddle
from sampan import inference, jit, nn
from sampan.runtime import gpus
from sampan.runtime.context import choose_gpu
from saved_models import FOLDER, assert_arrays, recorded

FILES = [str(FOLDER / f"legacy/multi_io{suffix}") for suffix in (".pdmodel", ".pdiparams")]
rng = np.random.default_rng(0)
BATCHES = [
    (rng.standard_normal((5, 4), "float32"), rng.standard_normal((5, 2), "float32"))
    for _ in range(5)
]
ROUTES = pytest.mark.parametrize("full_graph", [True, False], ids=["source", "bytecode"])


class Transfers:
    def __init__(self):
        self.up, self.down = [], []

    def take(self):
        """Return the shapes that went up and down since the last call, scalars aside."""
        taken = tuple(sorted(filter(None, shapes)) for shapes in (self.up, self.down))
        self.up, self.down = [], []
        return taken


@pytest.fixture
def transfers(monkeypatch):
    jax = pytest.importorskip("jax")
    found, seen = gpus.Found(jax.devices("cpu")[1:3], os.getpid()), Transfers()
    upload, download = gpus.upload, gpus.download

    def counted_upload(array, index):
        seen.up.append(array.shape)
        return upload(array, index)

    def counted_download(buffer, index):
        assert buffer.devices() == {found.devices[index]}
        array = download(buffer, index)
        seen.down.append(array.shape)
        return array

    monkeypatch.setattr(gpus, "find", lambda: found)
    monkeypatch.setattr(gpus, "upload", counted_upload)
    monkeypatch.setattr(gpus, "download", counted_download)
    paddle.set_device("gpu")
    yield seen
    choose_gpu(None)


def engines(function):
    report = jit.report(function)
    assert not report.fallbacks and not any(graph.executable.reruns for graph in report.graphs)
    return [graph.backend for graph in report.graphs if graph.calls]


def assert_close(actual, expected):
    for x, y in zip(actual, expected, strict=True):
        np.testing.assert_allclose(np.asarray(x), np.asarray(y), rtol=1e-4, atol=1e-5)


class Training:
    def __init__(self, dropout=0.0):
        paddle.seed(1)
        layers = nn.Linear(4, 3, bias_attr=False), nn.BatchNorm1D(3), nn.Dropout(dropout)
        self.model = nn.Sequential(*layers, nn.Tanh(), nn.Linear(3, 2))
        self.schedule = paddle.optimizer.lr.ExponentialDecay(0.05, 0.9)
        self.optimizer = paddle.optimizer.AdamW(
            self.schedule, parameters=self.model.parameters(), grad_clip=nn.ClipGradByGlobalNorm(1)
        )

    def step(self, x, y):
        loss = ((self.model(x) - y) ** 2).mean()
        loss.backward()
        self.optimizer.step()
        self.optimizer.clear_grad()
        return loss

    def run(self, step, batches=BATCHES):
        losses = []
        for batch in batches:
            losses.append(step(*map(paddle.to_tensor, batch)))
            self.schedule.step()
        return losses

    def state(self):
        held = [*self.model.state_dict().values(), *self.optimizer.state_dict().values()]
        return [x for x in held if isinstance(x, paddle.Tensor)]


def eagerly_trained(dropout=0.0):
    training = Training(dropout)
    return training.run(training.step) + training.state()


@ROUTES
def test_only_the_batch_crosses_between_whole_steps(transfers, full_graph):
    expected, training = eagerly_trained(), Training()
    assert transfers.take() == ([], [])
    step = jit.to_static(training.step, full_graph=full_graph)
    losses = training.run(step, BATCHES[:1])
    assert (4, 3) in transfers.take()[0]
    losses += training.run(step, BATCHES[1:])
    assert transfers.down == []
    # The one scalar of a step is the learning rate.
    assert sorted(transfers.up) == [()] * 4 + [(5, 2)] * 4 + [(5, 4)] * 4
    assert all(x.place == paddle.CUDAPlace(0) for x in training.state())
    assert engines(step) == ["xla:gpu"] and "on xla:gpu, 5 calls" in str(jit.report(step))
    assert_close(losses + training.state(), expected)


def test_dropout_is_drawn_on_the_host_and_the_parameters_still_stay(transfers):
    expected, training = eagerly_trained(0.3), Training(0.3)
    step = jit.to_static(training.step, full_graph=True)
    losses = training.run(step, BATCHES[:-1])
    transfers.take()
    losses += training.run(step, BATCHES[-1:])
    assert transfers.take() == ([(5, 2), (5, 3), (5, 4)], [])
    assert engines(step)[0].startswith("xla:gpu+")
    assert_close(losses + training.state(), expected)


def test_a_compiled_model_with_an_eager_optimizer(transfers):
    expected, training = eagerly_trained(), Training()
    jit.to_static(training.model)
    losses = training.run(training.step, BATCHES[:-1])
    transfers.take()
    losses += training.run(training.step, BATCHES[-1:])
    # The optimizer works on the host: a gradient comes down, and the new parameter goes up.
    assert [shapes.count((4, 3)) for shapes in transfers.take()] == [1, 1]
    assert engines(training.model) == ["xla:gpu"]
    assert_close(losses + training.state(), expected)


def test_a_branch_that_is_not_taken_gives_no_gradient(transfers):
    def pick(x, a, b):
        return x * a if x.sum() > 0 else x * b

    a, b = (paddle.to_tensor([2.0, 3.0], stop_gradient=False) for _ in "ab")
    fast = jit.to_static(pick, full_graph=True)
    fast(paddle.to_tensor([4.0, 5.0]), a, b).sum().backward()
    assert a.grad.tolist() == [4, 5] and b.grad is None and engines(fast) == ["xla:gpu"]


def test_a_predictor_keeps_its_weights_on_its_own_gpu(transfers):
    (inputs, outputs), config = recorded("legacy/multi_io")[0], inference.Config(*FILES)
    tensors = lambda: list(map(paddle.to_tensor, inputs))
    assert not config.use_gpu()
    assert_arrays([x.numpy() for x in inference.create_predictor(config).run(tensors())], outputs)
    assert transfers.take() == ([], [])
    paddle.set_device("cpu")
    config.enable_use_gpu(100, 1)
    assert (config.use_gpu(), config.gpu_device_id()) == (True, 1) and "gpu:1" in config.summary()
    predictor = inference.create_predictor(config)
    predictor.run(tensors())
    assert len(transfers.take()[0]) > len(inputs)
    results = predictor.clone().run(tensors())
    assert transfers.take() == (sorted(x.shape for x in inputs if x.shape), [])
    results += pickle.loads(pickle.dumps(predictor)).run(tensors())
    assert {x.get_device() for x in results} == {1} and paddle.get_device() == "cpu"
    assert_arrays([x.numpy() for x in results], [*outputs, *outputs])


def test_a_static_program_runs_on_the_place_of_its_executor(transfers):
    with paddle.pir_utils.IrGuard(), paddle.static.program_guard(paddle.static.Program()):
        y = paddle.static.data("x", [None, 2]) * 2
        executor = paddle.static.Executor(paddle.CUDAPlace(1))
        feed = {"x": np.ones((3, 2), "float32")}
        (result,) = executor.run(feed=feed, fetch_list=[y], return_numpy=False)
    assert result.get_device() == 1 and result.numpy().tolist() == [[2, 2]] * 3


def add_one(x):
    x.add_(paddle.ones_like(x))


def doubled(x):
    return x * 2


@pytest.fixture(scope="module")
def compiled():
    return [jit.to_static(function, full_graph=True) for function in (add_one, doubled)]


def through_a_file(x, folder):
    paddle.save({"x": x}, str(folder / "x.pdparams"))
    return paddle.load(str(folder / "x.pdparams"))["x"]


def test_every_reader_sees_what_a_graph_wrote(transfers, compiled, tmp_path):
    readers = [
        paddle.Tensor.numpy,
        paddle.Tensor.tolist,
        paddle.Tensor.cpu,
        paddle.Tensor.clone,
        paddle.to_tensor,
        copy.deepcopy,
        lambda x: compiled[1](x) / 2,
        lambda x: x + 0,
        lambda x: pickle.loads(pickle.dumps(x)),
        lambda x: through_a_file(x, tmp_path),
        lambda x: np.from_dlpack(x).copy(),
    ]
    x = paddle.zeros([2, 3])
    views, snapshots = [x.detach(), x.T, x[1], x.reshape([6])], []
    for read in readers:
        compiled[0](x)
        assert x.is_cuda
        snapshots.append(read(x))
    assert_close(snapshots, [np.full((2, 3), count + 1) for count in range(len(readers))])
    assert all((view == len(readers)).all() for view in views)
    assert engines(compiled[0]) == ["xla:gpu"]


WRITES = {
    "in place": lambda x, graph: x.scale_(3),
    "an element": lambda x, graph: x.__setitem__((1, 2), 7),
    "a view": lambda x, graph: x.T[1].zero_(),
    "an alias": lambda x, graph: x.detach().fill_(4),
    "a view, in a graph": lambda x, graph: graph(x.reshape([6]).reshape([2, 3])),
    "set_value": lambda x, graph: x.set_value(np.full((2, 3), 5, "float32")),
    "its own view": lambda x, graph: x.set_value(x[::-1]),
    "a copy": lambda x, graph: x.clone()[0].zero_(),
    "numpy()": lambda x, graph: x.numpy().fill(9),
    "DLPack": lambda x, graph: np.from_dlpack(x).fill(6),
    "a layout": lambda x, graph: x.reshape_([6]).reshape_([2, 3])[0].zero_(),
}


@pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)
def test_a_graph_sees_every_write(transfers, compiled, write):
    results = []
    for add, double in (compiled, (add_one, doubled)):
        x = paddle.arange(6.0).reshape([2, 3]).clone()
        row = x[1]
        add(x)
        write(x, add)
        results.append([double(x), x.clone(), row.clone()])
        add(x)
        results[-1] += [double(x), x, row]
    assert results[0][0].is_cuda
    assert_close(*results)


def test_shared_memory_stays_on_the_host_and_in_step(transfers, compiled):
    x = compiled[1](paddle.ones([2, 3]))
    shared = np.from_dlpack(x)
    compiled[0](x)
    assert (shared == 3).all() and not x.is_cuda
    shared[:] = 5
    assert (compiled[1](x) == 10).all()


def test_training_goes_on_from_a_checkpoint(transfers, tmp_path):
    expected, training = eagerly_trained(), Training()
    step = jit.to_static(training.step)
    losses, holders = training.run(step, BATCHES[:2]), (training.model, training.optimizer)
    for number, holder in enumerate(holders):
        paddle.save(holder.state_dict(), str(tmp_path / str(number)))
    twin, before = copy.deepcopy(training.model), [x.numpy() for x in training.model.parameters()]
    training.run(step, BATCHES[:2])
    for number, holder in enumerate(holders):
        holder.set_state_dict(paddle.load(str(tmp_path / str(number))))
    losses += training.run(step, BATCHES[2:])
    assert_close(losses + training.state(), expected)
    assert_close(twin.parameters(), before)
    x = paddle.to_tensor(BATCHES[0][0])
    training.model.eval()
    jit.save(training.model, str(tmp_path / "model"), [x])
    loaded = jit.load(str(tmp_path / "model"))(x)
    assert loaded.is_cuda and set(engines(step)) == {"xla:gpu"}
    assert_close([loaded], [training.model(x)])


@ROUTES
def test_sizes_that_depend_on_the_data_split_the_graph(transfers, full_graph):
    def positive(x, weight):
        y = x @ weight
        return y[y > 0] * 2, paddle.tanh(y @ weight.T)

    x, weight = paddle.to_tensor(BATCHES[0][0]), paddle.to_tensor(BATCHES[1][0][:3].T)
    expected, fast = positive(x, weight), jit.to_static(positive, full_graph=full_graph)
    fast(x, weight)
    transfers.take()
    results = fast(x, weight)
    up, down = transfers.take()
    assert not up and set(down) == {(5, 3)} and [y.is_cuda for y in results] == [False, True]
    assert engines(fast)[0].startswith("xla:gpu+onnxruntime")
    assert "depend on the data" in str(jit.report(fast).graphs[0].executable.fallbacks)
    assert_close(results, expected)


def test_a_failed_run_raises_what_eager_code_raises_and_changes_nothing(transfers):
    def bump(x, index):
        x.add_(paddle.gather(x, index))

    x, fast = paddle.ones([2]), jit.to_static(bump, full_graph=True)
    fast(x, paddle.to_tensor([0, 1]))
    with pytest.raises(IndexError):
        fast(x, paddle.to_tensor([0, 9]))
    assert x.tolist() == [2, 2]


def test_a_graph_follows_the_current_device_unless_its_engine_is_named(transfers):
    def where(x):
        return x * 2, paddle.get_device(), x.place.is_gpu_place()

    x, fast = paddle.ones([2], "float64"), jit.to_static(where, full_graph=True)
    for count, device in enumerate(["gpu:0", "gpu:1", "cpu", "gpu:0"], 1):
        with paddle.device_guard(device):
            x, name, on_gpu = fast(x)
        assert (x.device, name, on_gpu) == (device, device, device != "cpu")
        assert x.dtype == paddle.float64 and x.tolist() == [2**count] * 2
    named = jit.to_static(lambda x: x + 1, backend="onnxruntime")
    assert named(x).device == "cpu" and engines(named) == ["onnxruntime"]


def test_set_device_is_for_every_thread_and_a_guard_for_one(transfers):
    seen = []
    with paddle.device_guard("cpu"):
        thread = threading.Thread(target=lambda: seen.append(paddle.get_device()))
        thread.start()
        thread.join()
        seen.append(paddle.get_device())
    assert [*seen, paddle.get_device()] == ["gpu:0", "cpu", "gpu:0"]
    assert paddle.device.get_available_device() == ["gpu:0", "gpu:1"]
    with pytest.raises(ValueError, match="finds 2 GPU"):
        paddle.set_device("gpu:2")


def test_moving_keeps_values_and_history(transfers):
    layer, x = nn.Linear(2, 2), paddle.ones([1, 2], requires_grad=True)
    y = layer(x.cuda()).cpu()
    assert layer.to("gpu").weight.is_cuda and not x.is_cuda
    y.sum().backward()
    assert_close([x.grad[0], layer.weight.grad], [layer.weight.sum(1), np.ones((2, 2))])
    assert not layer.cpu().weight.is_cuda and paddle.zeros([1], device="gpu").is_cuda
    with pytest.warns(UserWarning, match=r"set_device\('gpu:1'\)"):
        assert paddle.to_tensor([1], place="gpu:1").get_device() == 1
    layer.weight.data_ptr()
    with pytest.raises(RuntimeError, match="shares its memory"):
        layer.cuda()


def test_the_profile_of_a_graph_on_a_gpu(transfers, compiled):
    x = paddle.zeros([2, 3])
    assert "xla" in str(jit.profile(compiled[0], x)) and (x == 1).all()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_has_what_is_on_the_host_and_is_told_about_the_rest(transfers, compiled):
    gone = compiled[1](paddle.ones([2, 3]))
    kept = gone.clone().cpu()
    if not (child := os.fork()):
        status = 1
        try:
            assert (compiled[1](kept) == 4).all()
            for use in (paddle.Tensor.numpy, compiled[1], lambda x: kept.cuda()):
                with pytest.raises(RuntimeError, match="forked child"):
                    use(gone)
            status = 0
        finally:
            os._exit(status)
    assert os.waitpid(child, 0)[1] == 0 and (gone == 2).all()


@pytest.mark.parametrize("missing", ["JAX, which is not installed", "without its CUDA plugin"])
def test_without_a_gpu_the_error_says_what_is_missing(monkeypatch, missing):
    if "plugin" not in missing:
        monkeypatch.setitem(sys.modules, "jax", None)
    elif not importlib.util.find_spec("jax"):
        pytest.skip("needs sampan[xla]")
    monkeypatch.setitem(sys.modules, "jax_plugins", None)
    monkeypatch.setattr(gpus, "find", gpus.find.__wrapped__)
    for ask in (
        lambda: paddle.set_device("gpu"),
        lambda: paddle.CUDAPlace(0),
        lambda: paddle.ones([1]).cuda(),
        lambda: inference.Config(*FILES).enable_use_gpu(100),
    ):
        with pytest.raises((ValueError, RuntimeError), match=f"{missing}.*pip install"):
            ask()
    assert paddle.get_device() == "cpu" and not paddle.is_compiled_with_cuda()
