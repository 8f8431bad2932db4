"""The CRNN example, for a few steps."""

import numpy as np

import sampan as paddle
from example_programs import load_example

crnn = load_example("crnn")


def test_it_learns_and_the_saved_model_reads_other_widths_alike(tmp_path):
    paddle.seed(0)
    rng, model = np.random.default_rng(0), crnn.CRNN()
    losses = crnn.train(model, 6, rng)
    assert losses[-1] < losses[0] / 2
    predictor = crnn.export(model, str(tmp_path / "crnn"))
    for texts in (["A1"], ["2026/12-LONGER", "7"]):
        images = crnn.render(texts, rng)
        expected = model(paddle.to_tensor(images))
        np.testing.assert_allclose(crnn.predict(predictor, images), expected, atol=1e-4)


def test_decoding_drops_repeats_and_blanks():
    assert crnn.decode(np.eye(36)[[0, 2, 2, 0, 2, 11, 11, 0]]) == "11A"
