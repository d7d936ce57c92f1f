"""What a study stores and shows of a trial is what the trial trained with."""

import shutil
import warnings

import optuna
import pytest
from studies import ENTRY, FOLDER, PAY, column, load_study, tune_command

from rl_zoo.__main__ import main
from rl_zoo.cli.train_flags import parse_tune
from rl_zoo.config import search
from rl_zoo.config.imports import ImportPath
from rl_zoo.config.spec import Hyperparams, TuneSpec
from rl_zoo.config.values import Decay, freeze
from rl_zoo.workflows.tuning import plots
from rl_zoo.workflows.tuning.sampling import draw, make_sampler
from rl_zoo.workflows.tuning.task import Task

PAY_48 = ENTRY.replace("pay: 1.0", "pay: 48")
CHOICES = "env_kwargs.pay: {choice: [16, 64]}\ngamma: {float: [0.5, 1]}"


def dimension(definition):
    return search.parse_space({"key": definition}, "space")[0]


@pytest.fixture
def plotted(monkeypatch):
    """The parameters of each trial in the plot of parallel coordinates, which is not drawn."""
    parameters = []

    def note(study, folder, name, plot, width=None):
        if name == "parallel_coordinates":
            parameters.extend(trial.params for trial in study.trials)

    monkeypatch.setattr(plots, "_write_plot", note)
    return parameters


def with_plots(command):
    return command.replace("--no-optim-plots", "")


@pytest.mark.parametrize(
    ("definition", "value", "parameter"),
    [
        ({"choice": ["nn.Tanh", "nn.ReLU"]}, ImportPath("torch.nn.ReLU"), "nn.ReLU"),
        ({"choice": [[8], [64, 64]]}, freeze([64, 64]), "[64, 64]"),
        ({"choice": [0.1, 0.2]}, Decay("lin", 0.2), 0.2),
        ({"choice": [1, None]}, None, None),
        ({"float": [0.5, 0.9], "log": "complement"}, 0.75, 0.25),
        ({"power_of_two": [16, 64]}, 32, 5),
    ],
)
def test_a_value_inside_the_space_has_its_parameter(definition, value, parameter):
    assert dimension(definition).encode(value) == parameter


@pytest.mark.parametrize(
    ("definition", "value"),
    [
        ({"choice": [16, 64]}, 48),
        ({"power_of_two": [16, 64]}, 48),
        ({"int": [1, 9]}, 2.5),
        ({"float": [0.001, 0.1], "log": True}, 0.0),
        ({"float": [0, 1]}, None),
        ({"float": [0, 1]}, "auto"),
    ],
)
def test_a_value_that_no_draw_gives_is_outside_the_space(definition, value):
    assert not dimension(definition).holds(value)


class TestAnEntryOutsideTheSpace:
    def test_the_table_shows_its_own_value(self, zoo):
        zoo(f"{tune_command(CHOICES, PAY_48)} --n-trials 1")
        assert column("env_kwargs.pay") == ["48"]

    def test_only_its_true_parameters_are_stored(self, zoo):
        zoo(f"{tune_command(CHOICES, PAY_48)} --n-trials 1")
        assert load_study().trials[0].params == {"gamma": 0.99}

    def test_the_nearest_point_that_release_0_1_stored_is_not_plotted(self, zoo, plotted, monkeypatch):
        command = tune_command(CHOICES, PAY_48)
        with monkeypatch.context() as patch:
            patch.setattr(Task, "entry_parameters", lambda task: {"env_kwargs.pay": 16, "gamma": 0.99})
            zoo(f"{command} --n-trials 1")
        zoo(f"{with_plots(command)} --n-trials 1")
        assert plotted[0] == {"gamma": 0.99}

    @pytest.mark.parametrize("sampler", ["tpe", "gp"])
    def test_the_sampler_still_models_every_dimension(self, sampler):
        space = search.parse_space({"x": {"float": [0, 1]}, "y": {"float": [0, 1]}}, "space")
        study = optuna.create_study()
        for dimensions in (space[:1], space, space):
            trial = study.ask()
            study.tell(trial, sum(draw(trial, dimensions).values()))
        study.sampler = make_sampler(TuneSpec(sampler=sampler, n_startup_trials=2), space, seed=0, trial_number=3)
        with warnings.catch_warnings(action="ignore"):
            assert study.ask().relative_params.keys() == {"x", "y"}


def test_a_drawn_count_is_plotted_as_it_was_lowered(zoo, plotted):
    zoo(with_plots(tune_command(f"{PAY}\nn_steps: {{choice: [1024]}}")))
    assert plotted[1].keys() == {"env_kwargs.pay"}


class TestACountThatIsNotSearched:
    """The entry has `n_steps: 8`, but eight updates in 16 steps leave room for only 2."""

    NOTICE = "n_steps is not searched, but trial 1 lowers it from 8 to 2 to fit the budget"

    @pytest.fixture
    def command(self):
        return tune_command("env_kwargs.pay: {float: [2, 4]}", ENTRY.replace("n_steps: 2", "n_steps: 8"))

    def test_lowering_it_is_said_once(self, command, zoo):
        lines = zoo(f"{command} --n-trials 3").out.splitlines()
        assert [line for line in lines if "not searched" in line] == [f"{self.NOTICE}; -params n_steps:8 holds it"]

    def test_the_table_has_each_trials_value(self, command, zoo):
        zoo(command)
        assert column("n_steps") == ["8", "2"]

    def test_the_winners_file_points_it_out(self, command, zoo):
        zoo(command)
        assert f"# {self.NOTICE}.\n" in (FOLDER / "best.yml").read_text()


class TestWhatTheAlgorithmNeeds:
    HER = "n_timesteps: 100, n_envs: 2, buffer_size: 500, learning_starts: 90, replay_buffer_class: HerReplayBuffer"

    @pytest.mark.parametrize(("time_limit", "learning_starts"), [(5, 16), (20, 40), (50, 90), (-1, 90)])
    def test_her_warms_up_for_an_episode_in_each_env(self, time_limit, learning_starts):
        entry = f"{self.HER}, env_kwargs: {{max_episode_steps: {time_limit}}}"
        command = tune_command("gamma: {float: [0.5, 1]}", entry).replace("Counter-v0", "Bits-v0")
        request = parse_tune(f"{command} --algo sac -params policy:MultiInputPolicy".split()[1:])
        plan = Task(request.settings, request.tuning).plan("Bits-v0", {"gamma": 0.5})
        assert plan.spec.hp.arguments["learning_starts"] == learning_starts

    def test_trpo_keeps_two_samples_after_sub_sampling(self):
        arguments = freeze({"n_steps": 64, "batch_size": 2, "sub_sampling_factor": 10})
        entry = Hyperparams(policy="MlpPolicy", n_timesteps=64, n_envs=2, arguments=arguments)
        assert search.fit_to_budget({}, entry, fixed=[]) == {"n_steps": 6}

    def test_a_count_is_never_raised(self):
        entry = Hyperparams(policy="MlpPolicy", n_timesteps=8, n_envs=4, arguments=freeze({"n_steps": 1}))
        assert search.fit_to_budget({}, entry, fixed=[]) == {}


class TestACommandWhoseTrialsWouldNotBeComparable:
    FLAGS = "--n-trials 1 -params n_envs:2 --pruner median"

    @pytest.fixture(scope="class")
    @staticmethod
    def root(in_new_folder):
        with in_new_folder() as root:
            main(f"{tune_command()} {TestACommandWhoseTrialsWouldNotBeComparable.FLAGS}".split())
        return root

    @pytest.fixture
    def command(self, root):
        shutil.copytree(root, ".", dirs_exist_ok=True)
        return f"{tune_command()} {self.FLAGS}"

    @pytest.mark.parametrize(
        ("flags", "message"),
        [
            ("--core sb3", "has core fast, not sb3"),
            ("--bfloat16", "has bfloat16 False, not True"),
            ("--env-groups 2", "has env_groups 1, not 2"),
            ("--n-evaluations 2", "has n_evaluations 1, not 2"),
            (f"-i {FOLDER}/trials/0/a2c/Counter-v0_1", "has trained_agent None, not sha256:"),
        ],
    )
    def test_it_is_refused(self, flags, message, command, refused):
        assert message in refused(f"{command} {flags}")

    def test_without_a_pruner_the_number_of_evaluations_is_free(self, command, zoo):
        zoo(f"{command} --pruner none --n-evaluations 2")
        assert column("state") == ["complete", "complete"]
