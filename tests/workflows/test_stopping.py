"""How a run ends on a signal, and on NaN."""

import numpy as np
import pytest
import toys
from rigs import SMALL
from stopping import OPTIONS, SMALL_PPO, with_mishap

from rl_zoo import api
from rl_zoo.workflows.training import run_callback, signals


def test_a_boundary_known_to_be_too_far_is_not_waited_for(monkeypatch):
    monkeypatch.setattr(
        run_callback.RunCallback, "training_seconds", property(lambda self: self.model.num_timesteps / 2)
    )
    with pytest.raises(KeyboardInterrupt) as stop:
        api.train(hyperparams=with_mishap(SMALL_PPO, [70]), **OPTIONS)
    assert "To resume from step 0" in stop.value.__notes__[-1]
    assert api.load_agent().timesteps == 72


def test_a_long_evaluation_makes_way_for_a_stop(monkeypatch, capsys):
    monkeypatch.setattr(signals.StopRequest, "seconds_left", property(lambda self: 5 if self.signal_number else np.inf))
    with pytest.raises(KeyboardInterrupt):
        api.train(hyperparams=with_mishap(SMALL_PPO, [140]), **OPTIONS)
    assert "leaving out the evaluation at 150" in capsys.readouterr().err
    assert list(api.train(resume=True).evaluations) == [300, 448]


@pytest.mark.parametrize("algo", SMALL)
def test_nan_in_the_weights_reaches_no_file_of_any_algorithm(algo):
    env, hyperparams = SMALL[algo]
    with pytest.raises(api.TrainingError, match=r"weights (are|became) NaN"):
        api.train(algo, env, hyperparams=with_mishap(hyperparams, [200], "nan"), state_interval=0, **OPTIONS)
    assert toys.weights(api.load_agent(algo=algo, env=env).model).isfinite().all()
    assert api.train(algo, env, resume=True).timesteps >= 448


@pytest.mark.parametrize("algo", ["a2c", "ars", "dqn", "ppo_lstm"])
@pytest.mark.parametrize("fault", ["reward", "observation"])
def test_nan_from_the_env_ends_any_algorithm(algo, fault):
    with pytest.raises(api.TrainingError, match=f"returned NaN in an? {fault}"):
        api.train(algo, "Counter-v0", env_kwargs={"fault": fault, "fault_at": 30}, **OPTIONS)
