"""A bad model file gets one error that names the file and the cause."""

import json
import re
import shutil
import struct
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sampan
from sampan.formats import schema
from sampan.formats.description import Declared, ModelError
from sampan.formats.model import SUFFIXES, ModelGraph, model_from_bytes
from saved_models import FOLDER, copied

POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0123\nsize 12\n"
DAMAGE = {
    "empty": lambda data: b"",
    "cut short": lambda data: data[: len(data) * 2 // 3],
    "Git LFS pointer": lambda data: POINTER,
    "damaged": lambda data: b"<!DOCTYPE html><html>Not found</html>",
}
SEEDED = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def assert_refused(prefix, file, cause):
    with pytest.raises(ModelError, match=f"^{re.escape(str(file))}: .*{cause}"):
        sampan.jit.load(prefix)


@pytest.mark.parametrize("cause", DAMAGE)
@pytest.mark.parametrize("weights", [False, True])
@pytest.mark.parametrize("format", SUFFIXES)
def test_damage(format, weights, cause, tmp_path):
    prefix = copied(f"{format}/conv_bn", tmp_path)
    file = prefix.with_suffix(".pdiparams" if weights else SUFFIXES[format])
    file.write_bytes(DAMAGE[cause](file.read_bytes()))
    assert_refused(prefix, file, cause)


@pytest.mark.parametrize("format", SUFFIXES)
def test_missing_and_foreign_weights(format, tmp_path):
    prefix = copied(f"{format}/conv_bn", tmp_path)
    file = prefix.with_suffix(".pdiparams")
    file.write_bytes(file.read_bytes() * 2)
    assert_refused(prefix, file, "another model")
    shutil.copy(FOLDER / format / "lstm.pdiparams", file)
    assert_refused(prefix, file, "another model")
    file.unlink()
    assert_refused(prefix, file, "missing")
    assert_refused(tmp_path / "other", tmp_path / "other", "no model here")


def test_newer_versions(tmp_path):
    file = copied("pir/conv_bn", tmp_path).with_suffix(".json")
    file.write_text(re.sub(r'"version": ?4', '"version":5', file.read_text()))
    assert_refused(file, file, "newer format version 5")
    file = copied("legacy/conv_bn", tmp_path).with_suffix(".pdmodel")
    program = schema.parse("Program", file.read_bytes())
    program.version.version = 4_001_000
    file.write_bytes(program.SerializeToString())
    assert_refused(file, file, "newer format of Paddle 4.1.0")


def test_sizes_past_the_end_take_no_memory(tmp_path):
    prefix = copied("legacy/conv_bn", tmp_path)
    file = prefix.with_suffix(".pdiparams")
    huge = schema.tensor_message(Declared(sampan.float32, (2**15, 2**15))).SerializeToString()
    sampan.jit.load(prefix)
    tracemalloc.start()
    try:
        for length in (len(huge), 2**31 - 1):
            file.write_bytes(struct.pack("<IQIi", 0, 0, 0, length) + huge)
            assert_refused(prefix, file, "damaged")
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("format", SUFFIXES)
def test_unknown_ops_are_listed_together(format, tmp_path):
    file = copied(f"{format}/conv_bn", tmp_path).with_suffix(SUFFIXES[format])
    file.write_bytes(file.read_bytes().replace(b"pool2d", b"pool9d").replace(b"relu", b"ruly"))
    assert_refused(file, file, r"'pool9d' \(\dx\), 'ruly' \(\dx\)")


def test_a_block_that_contains_itself(tmp_path):
    file = copied("legacy/while_decoder", tmp_path).with_suffix(".pdmodel")
    program = schema.parse("Program", file.read_bytes())
    program.blocks[1].ops.extend(op for op in program.blocks[0].ops if op.type == "while")
    file.write_bytes(program.SerializeToString())
    assert_refused(file, file, "used twice")


def contents(model):
    suffixes = SUFFIXES[model.partition("/")[0]], ".pdiparams"
    return [(FOLDER / f"{model}{suffix}").read_bytes() for suffix in suffixes]


def loads_or_is_refused(program, weights):
    try:
        graph = ModelGraph(model_from_bytes(program, weights))
    except ModelError as error:
        assert "buffer" in str(error).partition(":")[0]
    else:
        sampan.compiler.ir.verify(graph.program)


NAMES = st.sampled_from(["conv_bn", "lstm", "tensor_if", "while_decoder", "multi_io"])


@SEEDED
@given(st.sampled_from(list(SUFFIXES)), NAMES, st.integers(0, 1), st.randoms(use_true_random=False))
def test_mutated_bytes(format, name, which, random):
    files = list(map(bytearray, contents(f"{format}/{name}")))
    for _ in range(random.randint(1, 3)):
        start = random.randrange(len(files[which]))
        files[which][start : start + random.choice([0, 1, 1, 1, 9])] = random.randbytes(1)
    loads_or_is_refused(*map(bytes, files))


def places(tree):
    for key in tree if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], (dict, list)):
            yield from places(tree[key])


ODD_VALUES = st.sampled_from([None, -1, 0, 3, 2**40, -(2**70), 1e308, "", "1.relu", [], {}, [[]]])


@SEEDED
@given(NAMES, ODD_VALUES, st.randoms(use_true_random=False))
def test_mutated_json(name, value, random):
    program, weights = contents(f"pir/{name}")
    document = json.loads(program)
    holder, key = random.choice(list(places(document)))
    holder[key] = value
    loads_or_is_refused(json.dumps(document).encode(), weights)


@SEEDED
@given(NAMES, st.sampled_from([-1, 0, 3, 2**31 - 1]), st.randoms(use_true_random=False))
def test_mutated_ops(name, number, random):
    data, weights = contents(f"legacy/{name}")
    program = schema.parse("Program", data)
    ops = random.choice(program.blocks).ops
    op = random.choice(ops)
    for attribute in random.sample(list(op.attributes), min(3, len(op.attributes))):
        attribute.int, attribute.ints[:] = number, [number] * random.randrange(3)
    if random.random() < 0.3:
        del ops[random.randrange(len(ops))]
    loads_or_is_refused(program.SerializeToString(), weights)
