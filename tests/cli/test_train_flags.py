"""The command line of `train`: how flags and overrides combine, and how bad ones are refused."""

import inspect
import sys

import pytest
import stable_baselines3
import yaml

from rl_zoo.config.values import Decay, thaw


def test_flags_and_overrides_reach_the_same_spec(spec_of):
    from_flags = spec_of(
        "--algo a2c --env ALE/Pong-v5 -n 1e4 --eval-freq 7 --env-kwargs full_action_space:true "
        "-params learning_rate:1e-4 policy_kwargs.net_arch:[64,64]"
    )
    from_overrides = spec_of(
        "algo=a2c env=ALE/Pong-v5 hp.n_timesteps=1e4 eval_freq=7 +hp.env_kwargs.full_action_space=true "
        "hp.learning_rate=1e-4 hp.policy_kwargs.net_arch=[64,64]"
    )
    assert from_flags == from_overrides


def test_a_dotted_key_of_params_merges_into_the_entrys_mapping(spec_of):
    spec = spec_of("--algo a2c --env ALE/Pong-v5 -params policy_kwargs.net_arch:[64,64]")
    assert spec.hp.arguments["policy_kwargs"].keys() == {"optimizer_class", "optimizer_kwargs", "net_arch"}


MIXED_LINE = "-params gamma:0.5 hp.n_steps=16 -tags a=b c seed=4 --gym-packages toys hp.n_epochs=2 -f x=y"


def test_an_override_after_a_list_flag_still_applies(spec_of):
    spec = spec_of(MIXED_LINE)
    assert spec.hp.arguments["n_steps"] == 16
    assert spec.seed == 4
    assert spec.hp.arguments["n_epochs"] == 2


def test_a_list_flag_before_an_override_keeps_its_own_items(spec_of):
    spec = spec_of(MIXED_LINE)
    assert spec.hp.arguments["gamma"] == 0.5
    assert spec.gym_packages == ("toys",)


def test_a_flags_first_value_is_never_an_override(spec_of):
    spec = spec_of(MIXED_LINE)
    assert spec.wandb_tags == ("a=b", "c")
    assert spec.log_folder == "x=y"


def test_a_key_that_nobody_sets_has_sb3s_default(spec_of):
    sb3_default = inspect.signature(stable_baselines3.PPO).parameters["vf_coef"].default
    assert spec_of("").hp.arguments["vf_coef"] == sb3_default


@pytest.mark.parametrize("flags", ["", "-n -1"])
def test_the_budget_is_the_entrys_by_default(flags, spec_of):
    assert spec_of(f"--env Alien-v5 {flags}").hp.n_timesteps == 10**7


def test_an_experiment_wins_over_the_entry(spec_of):
    assert spec_of("experiment=quickstart").hp.n_timesteps < 10**5


@pytest.mark.parametrize(
    ("line", "budget"),
    [
        pytest.param("-params n_timesteps:5 experiment=quickstart", 5, id="-params over an experiment"),
        pytest.param("-n 6 -params n_timesteps:5", 6, id="-n over -params"),
        pytest.param("hp.n_timesteps=7 -n 6", 7, id="an override over -n"),
    ],
)
def test_the_stronger_source_wins_wherever_it_stands_on_the_line(line, budget, spec_of):
    assert spec_of(line).hp.n_timesteps == budget


def test_a_flag_wins_over_an_experiments_option(spec_of):
    assert spec_of("experiment=quickstart --env Pong-v5").env == "Pong-v5"


@pytest.fixture
def hopper_policy_kwargs(spec_of):
    """Returns the `policy_kwargs` of Hopper's entry, which has several keys, after the given words have applied."""
    return lambda *words: thaw(spec_of("--env Hopper-v5", *words).hp.arguments["policy_kwargs"])


def test_params_replace_a_whole_mapping(hopper_policy_kwargs):
    assert hopper_policy_kwargs("-params", "policy_kwargs:dict(net_arch=[8])") == {"net_arch": [8]}


def test_an_override_of_a_nested_key_keeps_its_neighbours(hopper_policy_kwargs):
    assert hopper_policy_kwargs("hp.policy_kwargs.net_arch.pi=[8]")["net_arch"] == {"pi": [8], "vf": [256, 256]}


def test_an_override_with_a_mapping_merges_into_the_entrys(hopper_policy_kwargs):
    assert hopper_policy_kwargs("hp.policy_kwargs={ortho_init:true}") == hopper_policy_kwargs() | {"ortho_init": True}


def test_a_tilde_drops_a_key_of_the_entry(hopper_policy_kwargs):
    assert hopper_policy_kwargs("~hp.policy_kwargs") is None


def test_an_override_can_interpolate_an_environment_variable(spec_of, monkeypatch):
    monkeypatch.setenv("SCRATCH", "elsewhere")
    assert spec_of("log_folder=${oc.env:SCRATCH}").log_folder == "elsewhere"


def test_an_override_can_interpolate_another_override(spec_of):
    assert spec_of("hp.n_steps=16 hp.batch_size=${hp.n_steps}").hp.arguments["batch_size"] == 16


def test_an_override_takes_pythons_none(spec_of):
    assert spec_of("hp.target_kl=None").hp.arguments["target_kl"] is None


def test_a_schedule_needs_no_quotes(spec_of):
    assert spec_of("-params learning_rate:lin_0.001").hp.arguments["learning_rate"] == Decay("lin", 0.001)


def test_a_bare_word_stays_a_string(spec_of):
    spec = spec_of("--env Counter-v0 --gym-packages toys -params policy:MlpPolicy --env-kwargs label:easy")
    assert spec.hp.policy == "MlpPolicy"
    assert spec.hp.env_kwargs == {"label": "easy"}


def test_a_seed_of_minus_one_is_drawn_anew_each_time(spec_of):
    assert spec_of("--seed -1").seed != spec_of("--seed -1").seed


def test_a_drawn_seed_is_not_negative(spec_of):
    assert spec_of("--seed -1").seed >= 0


@pytest.mark.parametrize(
    ("flag", "value"), [("--num-threads", "-1"), ("--log-interval", "-1"), ("-tb", ""), ("-i", "")]
)
def test_rl_zoos_way_to_leave_a_flag_unset_changes_nothing(flag, value, spec_of):
    assert spec_of(flag, value) == spec_of("")


def test_a_flag_may_be_abbreviated(spec_of):
    assert spec_of("--eval-epi 3").eval_episodes == 3


@pytest.fixture
def printed_config(zoo):
    return zoo("train --print-config experiment=quickstart --seed 3 hp.gamma=0.9 -params n_epochs:2").out


def test_print_config_shows_the_values_as_yaml(printed_config):
    shown = yaml.safe_load(printed_config)
    assert shown["env"] == "Alien-v5"
    assert shown["seed"] == 3
    assert shown["hp"]["gamma"] == 0.9
    assert shown["hp"]["learning_rate"] == "lin_0.00025"


def test_print_config_shows_each_origin_in_a_comment(printed_config):
    origins = {}
    for line in printed_config.splitlines():
        key = line.split(":")[0].strip()
        origins[key] = line.partition("  # ")[2]
    assert origins["env"] == "experiment=quickstart"
    assert origins["seed"] == "--seed"
    assert origins["gamma"] == "hp.gamma=0.9"
    assert origins["n_epochs"] == "--hyperparams"
    assert origins["vf_coef"] == "default"
    assert "ppo.yml:" in origins["n_steps"]


def test_print_config_writes_no_file(printed_config, tmp_path):
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--env cartpole-v1", "--env: unknown env cartpole-v1; did you mean CartPole-v1?"),
        ("--env ALE/PongNoFrameskip-v4", "did you mean PongNoFrameskip-v4?"),
        ("--env LunarLander-v2", "did you mean LunarLander-v3?"),
        ("--env Hopper-v3", "use Hopper-v5"),
        ("--env Zzzz-v0", "--gym-packages"),
        ("--env nowhere:Toy-v0", "cannot import nowhere"),
        (
            "--algo sac --env Alien-v5",
            "sac needs continuous (Box) actions, but Alien-v5 has Discrete(18); use one of a2c",
        ),
        ("--algo dqn --env Pendulum-v1", "dqn needs Discrete actions"),
        ("--env toys:Noise-v0 --env-kwargs actions:offset", "start at 0"),
        ("--env toys:Noise-v0 --env-kwargs observations:dict hp.policy=MlpPolicy", "MultiInputPolicy"),
        ("--env toys:Noise-v0 --eval-env-kwargs actions:box", "--eval-env-kwargs: the agent has actions Discrete(3)"),
        ("--env toys:Counter-v0 --env-kwargs fault:init", "no licence for this simulator"),
        ("--algo PPO", "did you mean ppo?"),
        ("--algo trpo --core fast", "on our core, not trpo"),
        ("--core fats", "did you mean fast?"),
        ("--device gpu", "unknown device gpu"),
        ("--device cuda:99", "CUDA devices"),
        ("--evl-freq 5", "unknown flag --evl-freq; did you mean --eval-freq?"),
        ("--seed", "--seed: expected one argument"),
        ("--seed 5e9", "at most 4294967295"),
        ("-n 0", "must be at least 1"),
        ("--eval-episodes 0", "--eval-episodes: must be at least 1"),
        ("-params gamma=0.9", "expected KEY:VALUE"),
        ("-params gamma:2", "--hyperparams: gamma: must be"),
        ("--algo sac --env Pendulum-v1 -params ent_coef:high", "expected a number or auto"),
        ("--algo sac --env Pendulum-v1 -params train_freq:[1,episodes]", "[N, episode]"),
        ("--algo sac --env Pendulum-v1 -params noise_type:normal", "needs noise_std"),
        ("gamma=0.9", "write hp.gamma"),
        ("sead=1", "did you mean seed?"),
        ("hp.gama=0.9", "hp.gama=0.9: gama: unknown setting; did you mean gamma?"),
        ("hp.policy_kwargs.net_arch=64,64", "in brackets"),
        ("hp.policy_kwargs=dict(a=1)", "quote the value"),
        ("hp.gamma=${nothing}", "nothing"),
        ("hp.gamma=" + "[" * 500, "more than 50 levels"),
        ("experiment=quikstart", "did you mean quickstart?"),
        ("ppo", "unexpected argument ppo"),
        ("-i none.zip", "none.zip: no such run folder or model file"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_command_line_is_refused_with_advice(line, expected, refused):
    assert expected in refused(f"train {line}")


def test_a_log_folder_that_cannot_be_made_is_refused(refused, tmp_path):
    (tmp_path / "file").touch()
    assert "--log-folder" in refused("train -f file")


@pytest.mark.parametrize(
    ("module", "line", "command"),
    [
        ("mujoco", "--env HalfCheetah-v5", 'pip install "gymnasium[mujoco]"'),
        ("Box2D", "--env LunarLander-v3", 'pip install "gymnasium[box2d]"'),
        ("wandb", "--track", "pip install wandb"),
        ("panda_gym", "--algo tqc --env PandaReach-v3", "pip install panda-gym"),
    ],
)
def test_a_missing_extra_is_answered_with_its_install_command(module, line, command, refused, monkeypatch):
    # Gymnasium's envs have to be imported again, or they would not notice that their simulator is gone.
    for name in list(sys.modules):
        if name.startswith(("gymnasium.envs.mujoco", "gymnasium.envs.box2d")):
            monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, module, None)
    assert command in refused(f"train {line}")
