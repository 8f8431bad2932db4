"""What is spelled parses back, and what is not a line is refused."""

import io
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import sampan
from sampan.api_tracer.parsing import (
    MAX_LINE_LENGTH,
    DtypeSpec,
    TensorSpec,
    TraceSyntaxError,
    TypeSpec,
    parse_line,
)
from sampan.api_tracer.reading import BadLine, read_trace
from sampan.api_tracer.spelling import Speller, UnwritableError

QUICK = settings(max_examples=150, derandomize=True, deadline=None, database=None)
BOUND = st.none() | st.integers()
VALUES = st.recursive(
    st.one_of(
        st.sampled_from([None, True, False, Ellipsis]),
        st.integers(),
        st.floats(),
        st.complex_numbers(),
        st.text(st.sampled_from('a"\\\n\r\0,) =文\u2028\ufffd\ufeff\udc80\U0001f600')),
        st.builds(slice, BOUND, BOUND, BOUND),
    ),
    lambda inner: st.lists(inner, max_size=3) | st.lists(inner, max_size=3).map(tuple),
    max_leaves=6,
)


@QUICK
@given(VALUES, VALUES)
def test_plain_values_read_back(first, second):
    text = Speller(sampan).line("paddle.f", [first], {"key": second}).encode().decode()
    (line,) = read_trace(io.StringIO(text, newline=None))
    assert repr((line.call.args, line.call.kwargs)) == repr(((first,), {"key": second}))


@pytest.mark.parametrize(
    "make, text, parsed",
    [
        (lambda: sampan.zeros([2, 3]), 'Tensor([2, 3],"float32")', TensorSpec((2, 3), "float32")),
        (lambda: sampan.to_tensor(1), 'Tensor([],"int64")', TensorSpec((), "int64")),
        (
            lambda: np.zeros((4, 0), "i1"),
            'ndarray([4, 0],"int8")',
            TensorSpec((4, 0), "int8", True),
        ),
        (lambda: sampan.zeros([2, 3]).shape, "list[2,3,]", [2, 3]),
        (lambda: sampan.bfloat16, "Dtype(bfloat16)", DtypeSpec("bfloat16")),
        (lambda: np.dtype("f8"), "Dtype(float64)", DtypeSpec("float64")),
        (lambda: np.float32, "type(numpy.float32)", TypeSpec("numpy.float32")),
        (lambda: int, "type(int)", TypeSpec("int")),
        (lambda: (np.float32(1.5), np.int8(2), np.True_), "tuple(1.5,2,True,)", (1.5, 2, True)),
        (lambda: np.float64("-inf"), "-math.inf", -math.inf),
        (lambda: np.complex64(1j), "complex(0.0,1.0)", 1j),
        (lambda: slice(sampan.to_tensor(2), None), "slice(2,None,None)", slice(2, None)),
    ],
)
def test_spelling_is_paddles(make, text, parsed):
    line = Speller(sampan).line("paddle.f", [make()], {})
    assert line == f"paddle.f({text}, )\n"
    assert parse_line(line).args == (parsed,)


def test_nothing_is_written_that_would_not_parse():
    nested, written = 1, 0
    for _ in range(40):
        nested = [nested]
        try:
            line = Speller(sampan).line("paddle.f", [[slice(1), nested]], {})
        except UnwritableError:
            break
        written += parse_line(line).args == ([slice(1), nested],)
    assert written == 31
    for args, kwargs in [(["a" * MAX_LINE_LENGTH], {}), ([{}], {}), ([], {"not a name": 1})]:
        with pytest.raises(UnwritableError):
            Speller(sampan).line("paddle.f", args, kwargs)


def test_paddles_own_spellings_parse():
    call = parse_line(
        r'paddle.f(Tensor(paddle.Size([5, 1]),"bool"), VarType(int8), "a\d, b", p=nan)'
    )
    assert call.args == (TensorSpec((5, 1), "bool"), DtypeSpec("int8"), r"a\d, b")
    assert math.isnan(call.kwargs["p"])


@pytest.mark.parametrize(
    "line, message",
    [
        ("paddle.f(__import__('os'), )", "a value at column 10"),
        ("paddle.f(1 + 1)", "',' or ')' at column 12"),
        ('paddle.f(Tensor([-1],"int8"))', "a size of 0 or more"),
        ("paddle.f(a=1, a=2)", "each keyword once"),
        ("paddle.f(a=1, 2)", "a keyword argument"),
        ("paddle.f(slice(1,2))", "three bounds"),
        ("paddle.f(1, ", "found the end of the line"),
        ("paddle.f(); paddle.g()", "the end of the line at column 11"),
        ("paddle.f(" + "list[" * 5000, "levels of nesting"),
        ("paddle.f(" + "9" * 5000 + ")", "a shorter number"),
        ("paddle.f(complex(" + "9" * 400 + ",1))", "a smaller number"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_line_says_where(line, message):
    with pytest.raises(TraceSyntaxError) as caught:
        parse_line(line)
    assert message in str(caught.value)


@QUICK
@given(st.integers(0, 90), st.integers(0, 5), st.text('()[],="\\1.e-a ²', max_size=3))
def test_a_damaged_line_is_read_or_reported(start, length, insertion):
    line = 'paddle.f(Tensor([7, 1],"int8"), tuple(slice(1,None,2),), z=complex(1,nan), t=type(a))'
    damaged = line[:start] + insertion + line[start + length :]
    (result,) = read_trace(io.StringIO(damaged))
    assert result.number == 1


def test_reading_goes_on_after_an_overlong_line():
    first, second = read_trace(io.StringIO("x" * (2 * MAX_LINE_LENGTH + 5) + "\n\npaddle.f()"))
    assert first == BadLine(1, "it is longer than 1,000,000 characters")
    assert (second.number, second.call.api) == (3, "paddle.f")
