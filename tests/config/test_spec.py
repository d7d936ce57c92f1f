"""A resolved spec is frozen plain data, so that it can be compared, hashed and sent to another process."""

import dataclasses
import pickle

import pytest

from rl_zoo.config.values import Decay

# This entry has nested mappings, lists and classes.
LINE = "--env HalfCheetah-v5 -params clip_range:lin_0.1"


@pytest.fixture
def spec(spec_of):
    return spec_of(LINE)


def test_a_schedule_is_held_as_data(spec):
    assert spec.hp.arguments["clip_range"] == Decay("lin", 0.1)


def test_a_spec_survives_pickling(spec):
    assert pickle.loads(pickle.dumps(spec)) == spec


def test_equal_specs_count_once_in_a_set(spec, spec_of):
    assert len({spec, spec_of(LINE)}) == 1


def test_an_option_cannot_be_changed(spec):
    with pytest.raises(dataclasses.FrozenInstanceError):
        spec.seed = 1


def test_a_nested_list_cannot_be_changed(spec):
    with pytest.raises(TypeError):
        spec.hp.arguments["policy_kwargs"]["net_arch"]["pi"][0] = 1
