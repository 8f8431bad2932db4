"""`paddle.utils`."""

import collections

import numpy as np
import pytest

import sampan as paddle
from sampan import utils


def test_structures():
    pair = collections.namedtuple("pair", "first second")
    nest = {"b": pair(1, "text"), "a": [2, (3,)]}
    assert utils.flatten(nest) == [2, 3, 1, "text"] and utils.to_sequence(1) == [1]
    doubled = utils.map_structure(lambda x, y: x + y, nest, nest)
    assert repr(doubled) == "{'b': pair(first=2, second='texttext'), 'a': [4, (6,)]}"
    utils.assert_same_structure(nest, doubled)
    utils.assert_same_structure([1], (2,), check_types=False)
    with pytest.raises(TypeError):
        utils.assert_same_structure([1], (2,))
    with pytest.raises(ValueError):
        utils.assert_same_structure([1, [2]], [1, 2])
    with pytest.raises(ValueError, match="4 leaves, but got 1"):
        utils.pack_sequence_as(nest, [1])


def test_unique_names():
    with utils.unique_name.guard():
        assert utils.unique_name.generate("fc") == "fc_0"
        with utils.unique_name.guard("inner_"):
            assert utils.unique_name.generate("fc") == "inner_fc_0"
        assert utils.unique_name.generate("fc") == "fc_1"


def test_installation_checks(capsys):
    assert utils.try_import("numpy") is np
    with pytest.raises(ImportError, match="'no_such_module'"):
        utils.try_import("no_such_module")
    utils.require_version("2.6", "3.10")
    with pytest.raises(RuntimeError, match=r"3\.10 or later"):
        utils.require_version("3.10")
    with pytest.warns(DeprecationWarning, match="abs is deprecated since 2.0; use other"):
        assert utils.deprecated("other", "2.0", level=1)(abs)(-1) == 1
    utils.run_check()
    assert "works" in capsys.readouterr().out


def test_dlpack_capsules_and_copies():
    x = paddle.to_tensor([[1.0, 2.0], [3.0, 4.0]])
    assert paddle.from_dlpack(paddle.to_dlpack(x)).tolist() == x.tolist()
    paddle.from_dlpack(x, copy=True).zero_()
    assert x.all()
    paddle.from_dlpack(x, copy=False).zero_()
    assert not x.any()
    with pytest.raises(BufferError):
        paddle.from_dlpack(np.broadcast_to(np.ones(1), 2), copy=False)
