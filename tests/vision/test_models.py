import numpy as np
import pytest

import sampan as paddle
from file_server import md5, serving
from recorded import training


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, marks=[pytest.mark.slow] * case.startswith(("google", "inception")))
        for case in training.MODELS
    ],
)
def test_keys_and_outputs_match_paddle(case):
    got, expected = training.classify(paddle, case), training.recorded(case)
    assert got["layout"] == expected["layout"]
    np.testing.assert_allclose(got["output"], expected["output"], 1e-3, 1e-4)


def test_pretrained_weights_are_downloaded(tmp_path, monkeypatch):
    models, name = paddle.vision.models, "shufflenet_v2_x0_25"
    state = models.shufflenet_v2_x0_25().state_dict()
    paddle.save(state, tmp_path / "published")
    content = (tmp_path / "published").read_bytes()
    monkeypatch.setattr(paddle.utils.download, "WEIGHTS_HOME", str(tmp_path))
    with serving({"net.pdparams": content}) as server:
        address = f"{server.url}/net.pdparams", md5(content)
        monkeypatch.setattr(models.pretrained, "ADDRESSES", {name: address})
        assert models.shufflenet_v2_x0_25(pretrained=True)._fc.weight.equal_all(state["_fc.weight"])
        with pytest.raises(ValueError, match="no pretrained weights for mobilenet_v1_x0.25"):
            models.mobilenet_v1(pretrained=True, scale=0.25)
