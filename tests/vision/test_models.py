import numpy as np
import pytest

import sampan as paddle
from recorded import training


@pytest.mark.parametrize("case", training.MODELS)
def test_keys_and_outputs_match_paddle(case):
    got, expected = training.classify(paddle, case), training.recorded(case)
    assert got["layout"] == expected["layout"]
    np.testing.assert_allclose(got["output"], expected["output"], 1e-3, 1e-4)


def test_pretrained_says_how_to_load_weights():
    with pytest.raises(NotImplementedError, match="set_state_dict"):
        paddle.vision.resnet50(pretrained=True)
