"""Converting a value as it was written to the type that an annotation asks for."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.type_aliases import Schedule

from rl_zoo.config.coerce import coerce
from rl_zoo.config.values import Decay, freeze
from rl_zoo.errors import InputError

finite_floats = st.floats(allow_nan=False, allow_infinity=False)


@given(st.integers(-(10**15), 10**15))
def test_every_spelling_of_a_count_gives_that_int(count):
    for spelling in (count, float(count), str(count), f"{count:_}", f"{count:.16e}"):
        result = coerce(spelling, int)
        assert result == count
        assert type(result) is int


@given(finite_floats)
def test_a_number_survives_being_written_as_text(number):
    assert coerce(repr(number), str | float) == number


@given(finite_floats)
def test_a_number_survives_being_written_in_a_schedule(number):
    assert coerce(f"cos_{number}", float | Schedule) == Decay("cos", number)


@pytest.mark.parametrize(
    ("value", "annotation"),
    [(2.5, int), (True, int), (True, float), ("nan", float), ("inf", int), (2, bool), (None, float), ([1], str)],
)
def test_nothing_is_rounded_or_guessed(value, annotation):
    with pytest.raises(InputError, match="expected"):
        coerce(freeze(value), annotation)
