import sys
from unittest import mock

import sampan as paddle


def test_scores_go_to_the_log_writer(monkeypatch):
    monkeypatch.setitem(sys.modules, "visualdl", visualdl := mock.Mock())
    points = paddle.io.TensorDataset([paddle.ones([2, 1]), paddle.ones([2, 1])])
    model = paddle.Model(paddle.nn.Linear(1, 1, paddle.nn.initializer.Constant(3)))
    model.prepare(paddle.optimizer.SGD(0.0, model.parameters()), paddle.nn.MSELoss())
    model.fit(points, points, epochs=2, verbose=0, callbacks=paddle.callbacks.VisualDL("logs"))
    visualdl.LogWriter.assert_called_once_with("logs")
    writer = visualdl.LogWriter.return_value
    steps = [("train", 1), ("train", 2), ("eval", 0), ("train", 3), ("train", 4), ("eval", 1)]
    expected = [mock.call(tag=f"{mode}/loss", step=step, value=4) for mode, step in steps]
    assert writer.add_scalar.call_args_list == expected
    writer.close.assert_called_once()
