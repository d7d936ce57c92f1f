"""Python-style literals in settings, which are parsed and never run."""

from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rl_zoo.config.imports import ImportPath
from rl_zoo.config.literals import format_literal, literal_or_string, parse_literal
from rl_zoo.config.values import freeze, thaw
from rl_zoo.errors import InputError

leaves = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=8)
values = st.recursive(
    leaves | st.just(ImportPath("torch.nn.ReLU")),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.lists(inner, max_size=3).map(tuple)
        | st.dictionaries(st.text(max_size=4) | st.integers(), inner, max_size=3)
    ),
    max_leaves=10,
)


@given(values)
def test_formatting_then_parsing_gives_the_value_back(value):
    frozen = freeze(value)
    assert thaw(parse_literal(format_literal(frozen))) == thaw(frozen)


@given(st.text(alphabet="dict()[]{}=,.:'\"-+e1_ ax#\n\\", max_size=25))
def test_any_text_is_a_value_or_a_clean_refusal(text):
    try:
        value = parse_literal(text)
    except InputError:
        assert literal_or_string(text) == text
    else:
        assert parse_literal(format_literal(value)) == value


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("False", False),
        ("true", True),
        ("None", None),
        ("3e-4", 3e-4),
        ("-1", -1),
        ("1_000", 1000),
        ("[64,64]", [64, 64]),
        ("[1,episode]", [1, "episode"]),
        ("dict(a=(1, 2), b={'c': -0.5})", {"a": (1, 2), "b": {"c": -0.5}}),
        ("'7'", "7"),
        *[(text, text) for text in ("lin_0.001", "easy", "4x4", "maps/a.txt", "data.csv", "", "1#2", "a:b", "2*3")],
    ],
)
def test_the_value_of_a_pair_is_a_literal_or_else_a_string(text, value):
    result = thaw(literal_or_string(text))
    assert result == value
    assert type(result) is type(value)


CODE_THAT_WRITES_A_FILE = [
    "open('marker', 'w') or {}",
    "dict(a=open('marker', 'w'))",
    "[open('marker', 'w') for _ in [1]]",
    'f\'{open("marker", "w")}\'',
]


@pytest.mark.parametrize(
    "text",
    [
        *CODE_THAT_WRITES_A_FILE,
        "dict(**{'a': 1})",
        "dict(a=lambda: 1)",
        "().__class__",
        "{'a': 1, 'a': 2}",
        "[" * 60 + "]" * 60,
        "[" * 100_000,
    ],
    ids=lambda text: text[:30],
)
def test_what_is_no_plain_literal_is_refused(text):
    with pytest.raises(InputError):
        parse_literal(text)


@pytest.mark.parametrize("text", CODE_THAT_WRITES_A_FILE)
def test_code_is_not_run(text):
    with suppress(InputError):
        parse_literal(text)
    assert not Path("marker").exists()
