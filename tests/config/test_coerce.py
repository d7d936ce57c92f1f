import pytest
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.type_aliases import Schedule

from rl_zoo.config.coerce import coerce
from rl_zoo.config.values import Decay, freeze
from rl_zoo.errors import InputError


@given(st.integers(-(10**15), 10**15))
def test_every_spelling_of_a_count(count):
    for spelling in (count, float(count), str(count), f"{count:_}", f"{count:.16e}"):
        result = coerce(spelling, int)
        assert (result, type(result)) == (count, int)


@given(st.floats(allow_nan=False, allow_infinity=False))
def test_numbers_survive_as_text_and_in_schedules(number):
    assert coerce(repr(number), str | float) == number
    assert coerce(f"cos_{number}", float | Schedule) == Decay("cos", number)


@pytest.mark.parametrize(
    ("value", "annotation"),
    [(2.5, int), (True, int), (True, float), ("nan", float), ("inf", int), (2, bool), (None, float), ([1], str)],
)
def test_nothing_is_rounded_or_guessed(value, annotation):
    with pytest.raises(InputError, match="expected"):
        coerce(freeze(value), annotation)
