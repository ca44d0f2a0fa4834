"""A final training that the user asks for, of a trial that the user chooses."""

from typing import Any

from deepswarm_tf.errors import UserError
from deepswarm_tf.run.delivery import Deliverer
from deepswarm_tf.run.session import Session
from deepswarm_tf.schedule.augmentations import check_augmentation
from deepswarm_tf.schedule.scheduler import Scheduler
from deepswarm_tf.schedule.trainings import Trainings
from deepswarm_tf.settings.schema import Augmentation
from deepswarm_tf.storage.folder import trial_file
from deepswarm_tf.storage.record import Training, Trial, by_fitness

_USUAL_SECONDS = 60.0


def train_trial(session: Session, trial: int, seconds: float | None = None) -> dict[str, Any]:
    """Train a trial to the end, at the size at which it was found, into a file of its own."""
    record, path = session.record, session.record.folder / trial_file(trial)
    if path.exists():
        raise UserError(f"{path} exists already. Move it away to train the trial again.")
    if trial not in [each.number for each in by_fitness(record.trials.values())]:
        raise UserError(f"Trial {trial} is not a trial of this run that succeeded. See trials.csv.")
    finals = [each.outcome.seconds for each in record.by_gradient if each.job.purpose == "final" and each.outcome]
    session.dispatcher.may_replace_best = False
    augmentation = Scheduler(session.trainings()).augmentation_for(record.trials[trial])
    seconds = seconds or max([*finals, _USUAL_SECONDS])
    trainings = _on_own_terms(session, seconds, session.search.final.epochs or None)
    trained = _train(session, trainings, f"asked:{len(record.trainings)}", record.trials[trial], augmentation, seconds)
    Deliverer(session.dispatcher, trainings).deliver_trial(trained)
    return record.trained[trial]


def train_best_further(session: Session, epochs: int, augmentation: Augmentation) -> None:
    """More epochs for the delivered model. It is replaced only by a better one."""
    record, trainings = session.record, _on_own_terms(session, None, epochs)
    assert record.best
    check_augmentation(augmentation, session.problem.kind, "augment")
    interrupted = (each.job.label for each in record.unfinished.values() if each.job.label.startswith("further:"))
    label, trial = next(interrupted, f"further:{len(record.trainings)}"), record.trials[record.best.job.trial]
    trained = _train(session, trainings, label, trial, augmentation.model_dump(exclude_defaults=True), _USUAL_SECONDS)
    Deliverer(session.dispatcher, trainings).deliver_best(only=trained)


def _on_own_terms(session: Session, seconds: float | None, epochs: float | None) -> Trainings:
    final = session.search.final.model_copy(update={"epochs": epochs, "resize": False, "mirror": False, "ensemble": 1})
    now = session.folder.clock.now()
    return session.trainings(session.search.model_copy(update={"final": final, "time": seconds and now + seconds}))


def _train(
    session: Session, trainings: Trainings, label: str, trial: Trial, augmentation: dict[str, Any], seconds: float
) -> Training:
    if trial.architecture.is_fitted:  # it is at its best already
        return trial.searched[0]
    job = trainings.final(label, trial, augmentation, seconds, trainings.sizing.enough_examples("final"))
    training = session.dispatcher.train(job, trainings.sizing.ends)
    if not training.succeeded:
        raise UserError("The training failed; the lines above say why. Nothing was replaced.")
    return training
