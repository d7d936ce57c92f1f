"""Takes the jobs of a `train` command to where they run: this process, a pool, a cluster or torchrun's ranks."""

from collections.abc import Sequence

from rl_zoo.config.export import annotated_yaml
from rl_zoo.config.resolve import ResolvedRun
from rl_zoo.config.settings import Setting
from rl_zoo.config.spec import TuneSpec
from rl_zoo.errors import InputError
from rl_zoo.workflows.experiments import jobs as experiments
from rl_zoo.workflows.launching import distributed
from rl_zoo.workflows.launching.cluster import Launch
from rl_zoo.workflows.training import run


def plan(jobs: Sequence[Sequence[Setting]], options: TuneSpec) -> list[experiments.Job]:
    if options.trial_id is not None:
        from rl_zoo.workflows.tuning.reusing import with_trial

        jobs = [with_trial(settings, options) for settings in jobs]
    return experiments.plan_jobs(jobs)


def train(jobs: Sequence[Sequence[Setting]], options: TuneSpec, launch: Launch | None, print_config: bool) -> None:
    def the_one() -> ResolvedRun:
        if len(jobs) > 1 or launch:
            raise InputError("torchrun trains one run; start several with --n-jobs, or with a launcher")
        return plan(jobs, options)[0].continuing_earlier_run()

    if print_config:
        print(*(annotated_yaml(job.resolved) for job in plan(jobs, options)), sep="\n---\n")
    elif distributed.is_distributed():
        distributed.train_together(the_one)
    elif len(jobs) == 1 and not launch:
        run.train(the_one())
    else:
        experiments.run_jobs(plan(jobs, options), options.n_jobs, launch)
