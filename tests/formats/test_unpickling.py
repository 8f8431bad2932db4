"""What a checkpoint gives back beside its tensors."""

import argparse
import array
import collections
import dataclasses
import datetime
import decimal
import enum
import fractions
import io
import pathlib
import pickle
import random
import re
import sys
import types
import uuid
import zoneinfo

import numpy as np
import pytest

import sampan as paddle
from sampan.formats.unpickling import Placeholder

pytestmark = pytest.mark.filterwarnings("error")
CALLS = []


@pytest.fixture(autouse=True)
def importable(monkeypatch):
    module = types.ModuleType(__name__)
    vars(module).update(globals())
    monkeypatch.setitem(sys.modules, __name__, module)
    for package in pathlib.PurePath(__name__.replace(".", "/")).parents[:-1]:
        name = ".".join(package.parts)
        monkeypatch.setitem(sys.modules, name, sys.modules.get(name, types.ModuleType(name)))


class Stage(enum.Enum):
    WARM = 1
    MAIN = "main", 2


class Parts(enum.Flag):
    HEAD, BODY = 1, 2


@dataclasses.dataclass
class Progress:
    step: object

    def __post_init__(self):
        CALLS.append("post_init")

    def __setattr__(self, name, value):
        CALLS.append("setattr")
        vars(self)[name] = value


@dataclasses.dataclass(frozen=True, slots=True)
class Key:
    name: str


@dataclasses.dataclass(frozen=True)
class LoudKey:
    name: str

    def __hash__(self):
        CALLS.append("hash")
        return 0


class Trainer:
    def __setstate__(self, state):
        CALLS.append("setstate")


class Settings(dict):
    pass


Best = collections.namedtuple("Best", "score epoch")


def round_trip(value, protocol=4):
    file = io.BytesIO()
    paddle.save({"w": paddle.ones([1]), "value": [value]}, file, protocol)
    CALLS.clear()
    content = paddle.load(io.BytesIO(file.getvalue()))
    assert (content["w"].item(), CALLS) == (1, [])
    return content["value"][0]


VALUES = [
    *(argparse.Namespace(lr=0.1, out=pathlib.Path("a/b")), types.SimpleNamespace(a={1})),
    *(datetime.datetime(2024, 1, 2, 3, tzinfo=datetime.UTC), datetime.date(2024, 1, 2)),
    *(datetime.time(3, 4), datetime.timedelta(1, 2), decimal.Decimal("1.10"), uuid.UUID(int=5)),
    *(fractions.Fraction(1, 3), range(1, 9, 2), slice(1, None), ..., b"", bytearray(b"\xff")),
    *(frozenset([Stage.WARM]), re.compile("a+", re.I), array.array("f", [1]), int, np.float32),
    *(collections.Counter("aab"), collections.deque([1], 3), collections.defaultdict(list, a=[1])),
    *(collections.ChainMap({1: 2}), collections.UserDict(a=1), np.dtype("f2"), np.str_("")),
    *(np.datetime64("2024-01-02"), np.timedelta64(3, "ms"), paddle.float16),
    *(Stage.MAIN, Parts.HEAD | Parts.BODY, Progress([Stage.WARM]), {Key("a"): 1}, Best(0.5, 3)),
]
ARRAYS = [
    np.array([["cat", None], [[1, 2], Key("a")]], object).T,
    np.array([(1, "a", [2, 3])], [("n", ">i4"), ("text", "U2"), ("box", "f4", 2)]),
    np.array([(1, None)], [("n", "i4"), ("any", "O")]),
    np.array(["2024-01-02"], "M8[D]"),
    np.ma.masked_array([1.0, 2.0], [True, False]),
]


@pytest.mark.parametrize("protocol", [2, 4])
def test_values_come_back(protocol):
    for value in VALUES:
        back = round_trip(value, protocol)
        assert (type(back), repr(back), back) == (type(value), repr(value), value)
    for value in ARRAYS:
        back = round_trip(value, protocol)
        assert (type(back), back.dtype) == (type(value), value.dtype.newbyteorder("="))
        assert repr(back.tolist()) == repr(value.tolist())


def test_a_time_zone_comes_back():
    zones = [zoneinfo.ZoneInfo(key) for key in sorted(zoneinfo.available_timezones())[:1]]
    times = [datetime.datetime(2024, 1, 2, tzinfo=zone) for zone in (*zones, datetime.UTC)]
    assert repr(round_trip(times)) == repr(times)


def test_generators_continue():
    philox = np.random.Generator(np.random.Philox(1))
    for source in (random.Random(1), np.random.RandomState(1), np.random.default_rng(1), philox):
        source.random()
        assert round_trip(source).random() == source.random()


def test_a_position_outside_a_generator_is_not_given_to_numpy():
    data = pickle.dumps(np.random.RandomState(1)).replace(b"Mp\x02", b"M\xff\xff")
    with pytest.warns(UserWarning, match="placeholders"):
        assert isinstance(paddle.load(io.BytesIO(data)), Placeholder)


def test_paddles_generator_state_can_be_set():
    data = (
        b"\x80\x02]cpaddle.base.libpaddle\nGeneratorState\n)\x81J\xff\xff\xff\xffK\x05K\x00\x87ba."
    )
    paddle.set_rng_state(paddle.load(io.BytesIO(data)))
    drawn = paddle.rand([2]).tolist()
    paddle.seed(5)
    assert drawn == paddle.rand([2]).tolist()


def test_tensors_and_cycles_inside_objects():
    progress = Progress([paddle.ones([2])])
    progress.step.append(progress)
    back = round_trip(progress)
    assert isinstance(back.step[0], paddle.Tensor)
    assert back.step[1] is back


def test_other_objects_keep_their_data_and_run_nothing():
    trainer = Trainer()
    trainer.weights, trainer.own = paddle.ones([2]), trainer
    with pytest.warns(UserWarning, match="placeholders.*Trainer"):
        back, settings, keyed = round_trip([trainer, Settings(lr=1), {LoudKey("a"): 2}])
    assert isinstance(back, Placeholder) and back.own is back
    assert (back.weights.tolist(), settings["lr"], list(keyed.values())) == ([1, 1], 1, [2])
    with pytest.raises(AttributeError, match="placeholder for .*Trainer.* no 'fit'"):
        back.fit()


def test_no_module_is_imported():
    with pytest.warns(UserWarning, match="tabnanny.Whitespace"):
        paddle.load(io.BytesIO(b"\x80\x02ctabnanny\nWhitespace\n)\x81."))
    assert "tabnanny" not in sys.modules


def test_an_object_array_as_the_first_release_wrote_it():
    content = paddle.load(pathlib.Path(__file__).parent / "checkpoints" / "sampan_objects.pdparams")
    assert (content["w"].tolist(), content["classes"].tolist()) == ([1], ["cat", "dog"])
