"""The one loop: ask the scheduler what is next, and have it done."""

from functools import partial

from deepswarm_tf.errors import SettingsError
from deepswarm_tf.jobs import Job
from deepswarm_tf.run.dispatch import Dispatcher
from deepswarm_tf.run.export_check import ExportCheck
from deepswarm_tf.run.proposer import Proposer, no_success
from deepswarm_tf.schedule import speedups
from deepswarm_tf.schedule.frozen import Introduce
from deepswarm_tf.schedule.scheduler import Decide, Finish, Propose, Scheduler
from deepswarm_tf.schedule.trainings import Trainings


def train_until_finished(dispatcher: Dispatcher, trainings: Trainings) -> str:
    """Returns why nothing more is trained."""
    folder, record, settings = dispatcher.folder, dispatcher.record, trainings.sizing.settings
    scheduler, proposer = Scheduler(trainings), Proposer(folder, trainings)

    def start(job: Job | None) -> None:
        if job:
            if job.purpose == "final" and not dispatcher.is_busy:
                dispatcher.workers.shrink_pool(scheduler.finals_at_once)
            dispatcher.start(job, trainings.sizing.ends if job.is_fitted else scheduler.outlook.training_ends())

    def decide(step: Decide) -> None:
        if step.ends_search:
            proposer.show_pheromone()
            if not record.trials:
                raise SettingsError(f"No network can be built from these Nodes: {trainings.space.refusal}. Relax them.")
        folder.decide(step.name, lambda: step.value)

    for training in list(record.unfinished.values()):
        start(training.job)
    for proposal in list(proposer.untold.values()):
        if f"search:{proposal.number}" not in record.by_label:
            start(proposer.job_for(proposal))
    while True:
        now = folder.clock.now()
        match scheduler.next_step(now) if dispatcher.has_room else None:
            case Introduce() as step:
                start(proposer.introduce(step))
            case Propose() as step:
                if asked := proposer.propose(step):
                    start(proposer.job_for(asked))
                else:
                    is_over = not (step.fitted and trainings.space.can_train)
                    decide(scheduler.end_search(proposer.strategy.ending) if is_over else scheduler.end_fitting(now))
            case Decide() as step:
                decide(step)
            case Job() as job:
                is_checked = job.purpose == "final" and not dispatcher.is_busy
                start(ExportCheck(dispatcher).before_final(job) if is_checked else job)
            case Finish(reason):
                if record.best is None:
                    raise no_success(record)
                return reason
            case None:
                for training in dispatcher.collect(partial(speedups.fitness, settings.penalty, record)):
                    if training.job.proposal is not None:
                        proposer.learn(training)
