"""Takes the jobs of a `train` command to where they run: this process, a pool, a cluster or torchrun's ranks."""

from collections.abc import Sequence

from rl_zoo.config.export import annotated_yaml
from rl_zoo.config.resolve import ResolvedRun
from rl_zoo.config.settings import Setting
from rl_zoo.config.spec import TuneSpec
from rl_zoo.errors import InputError
from rl_zoo.workflows.experiments.jobs import Job, plan_jobs
from rl_zoo.workflows.experiments.running import run_jobs
from rl_zoo.workflows.launching import distributed
from rl_zoo.workflows.launching.cluster import Launch
from rl_zoo.workflows.training import run


def plan(settings_per_job: Sequence[Sequence[Setting]], options: TuneSpec) -> list[Job]:
    """Resolve and check every job. With `--trial-id`, each starts from the settings of that trial."""
    if options.trial_id is not None:
        from rl_zoo.workflows.tuning.reusing import with_trial  # No other run needs Optuna.

        settings_per_job = [with_trial(settings, options) for settings in settings_per_job]
    return plan_jobs(settings_per_job)


def train(
    settings_per_job: Sequence[Sequence[Setting]], options: TuneSpec, launch: Launch | None, print_config: bool
) -> None:
    """Train every job, or with `print_config`, only print its settings. With `launch`, a cluster trains them."""
    is_one_local_run = len(settings_per_job) == 1 and not launch

    def plan_the_only_run() -> ResolvedRun:
        if not is_one_local_run:
            raise InputError("torchrun trains one run; start several with --n-jobs, or with a launcher")
        (job,) = plan(settings_per_job, options)
        return job.continuing_earlier_run()

    if print_config:
        documents = [annotated_yaml(job.resolved) for job in plan(settings_per_job, options)]
        print("\n---\n".join(documents))
    elif distributed.is_distributed():
        # Only rank 0 plans, so that the ranks agree on a random seed and an error is reported once.
        distributed.train_together(plan_the_only_run)
    elif is_one_local_run:
        run.train(plan_the_only_run())
    else:
        run_jobs(plan(settings_per_job, options), options.n_jobs, launch)
