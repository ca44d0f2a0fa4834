"""Has the chosen model assembled, and scores it. Nothing else in a run reads the test data."""

from dataclasses import replace
from typing import Any

import numpy as np

from deepswarm_tf.atomic import write_atomically
from deepswarm_tf.model.blend import Blend
from deepswarm_tf.problem.calibration import Calibration, from_logits
from deepswarm_tf.problem.scoring import Scorer
from deepswarm_tf.run.choice import Candidates
from deepswarm_tf.run.dispatch import Dispatcher
from deepswarm_tf.run.export_check import ExportCheck
from deepswarm_tf.schedule.trainings import Trainings
from deepswarm_tf.space.cost import Cost
from deepswarm_tf.storage.folder import BEST_MODEL, trial_file
from deepswarm_tf.storage.importance import save_importance
from deepswarm_tf.storage.mistakes import MISTAKES, save_mistakes
from deepswarm_tf.storage.record import Training
from deepswarm_tf.storage.validation import save_validation
from deepswarm_tf.storage.weights import as_scored
from deepswarm_tf.train.orders import Delivery, DeliveryOrder, Member

# Under cross-validation each row also trained the models that predict the others, so leaving it out of the choice
# removes only part of the flattery. For a linear smoother, what is left is this many times what was removed.
_LEFT_UNDER_FOLDS = 0.8
_WIDER_UNDER_FOLDS = 2**0.5  # two rows each help to predict the other, so their luck counts twice
_WIDER_AFTER_MANY, _MANY = 1.25, 10  # found on random labels: a model that is lucky in every fifth escapes correction
_MOST_EXPORTS = 6
_EXPLAINING_SHARE, _UNTIMED_SECONDS = 0.005, 600


class Deliverer:
    def __init__(self, dispatcher: Dispatcher, trainings: Trainings) -> None:
        self._dispatcher, self._folder, self._record = dispatcher, dispatcher.folder, dispatcher.record
        self._problem, self._rows = trainings.sizing.problem, trainings.budget.scored_rows
        self._ensemble, self._fitted_rows = trainings.sizing.settings.final.ensemble, trainings.budget.fitted_rows
        self._scorer, self._held_out = Scorer(self._problem), self._problem.held_out(self._rows)
        self._labels = np.concatenate([part.labels for part in self._held_out])
        self._candidates = Candidates(dispatcher, trainings, self._labels)
        self._export = ExportCheck(dispatcher)

    def deliver_best(self, only: Training | None = None) -> None:
        record, made = self._record, None
        if only or record.result.get("cycle") != record.cycle:  # or else only the test data is new
            made = self._assemble(Blend({only.number: 1.0})) if only else self._best_within_limits()
        if made and self._replaces_delivered(made[0]):
            result, delivery = made
            write_atomically(self._folder.path / BEST_MODEL, delivery.model)
            save_validation(self._folder.path, self._problem, self._labels, delivery.outputs, delivery.decision_weights)
            save_mistakes(self._folder.path, self._problem, self._held_out, delivery.outputs, delivery.decision_weights)
            save_importance(self._folder.path, delivery.importance)
            if len(result["members"]) < (self._ensemble or 0):
                self._folder.say(f"The limits left room for {len(result['members'])} of {self._ensemble} members.")
        else:
            if not record.delivered:  # a trial has displaced the model that made them
                (self._folder.path / MISTAKES).unlink(missing_ok=True)
                save_importance(self._folder.path, ())
            result = self._tested_again()
            if made:
                self._folder.say("The model stays as it was: nothing trained since has a better validation score.")
        self._folder.write("result", **{**result, "cycle": record.cycle})

    def _best_within_limits(self) -> tuple[dict[str, Any], Delivery] | None:
        """Or the last one tried, if no export is within them."""
        candidates, made = self._candidates, None
        for _ in range(_MOST_EXPORTS):
            if not (blend := candidates.choose()).shares:
                break
            if made:
                self._folder.say("The export of the chosen model is over a limit, so a smaller one is chosen.")
            made = self._assemble(blend)
            if not made or self._export.admits(made[0]):
                break
            assert made[1].cost
            candidates.tighten(self._export.tightened(candidates.limits, made[1].cost, made[0]), blend)
        return made

    def _replaces_delivered(self, result: dict[str, Any]) -> bool:
        """Only a better model does, or an ensemble of another size that the user has asked for."""
        earlier, merit = self._record.delivered, self._record.merit
        if earlier and self._export.admits(earlier) != self._export.admits(result):
            return self._export.admits(result)
        if not earlier or (self._ensemble and len(earlier["members"]) != len(result["members"])):
            return True
        return merit(result["uncorrected_score"]) > merit(earlier.get("uncorrected_score", earlier["validation_score"]))

    def deliver_trial(self, training: Training) -> None:
        made, name = self._assemble(Blend({training.number: 1.0}), explains=False), trial_file(training.job.trial)
        assert made
        write_atomically(self._folder.path / name, made[1].model)
        self._folder.write("trained", trial=training.job.trial, file=name, **made[0])

    def _assemble(self, blend: Blend, explains: bool = True) -> tuple[dict[str, Any], Delivery] | None:
        """None if no weights are left to build it from."""
        chosen = [self._record.trainings[number] for number in blend.shares]
        among = len(chosen) if self._ensemble else 1
        members, logits, cost = [], [], Cost(0, 0, networks=0)
        for training, share in zip(chosen, blend.shares.values(), strict=True):
            assert training.outcome
            folds = None if training.job.is_fitted else self._dispatcher.weights(training.number)
            if not (folds or training.job.is_fitted):
                return self._assemble(self._candidates.choose())  # its file was damaged, and is gone now
            copies, own_cost = self._candidates.cost(training, among)
            bag = [folds[fold] for fold in self._problem.bagged_folds[-copies:]] if folds else []
            # One alone is calibrated as a whole. Several are first brought to one scale.
            calibration = self._candidates.calibration(training) if len(chosen) > 1 else Calibration(self._problem.task)
            architecture = self._dispatcher.architecture_of(training.job)
            members.append(Member(architecture, bag, share, calibration, training.outcome.mirrored))
            own, cost = self._candidates.logits(training), cost + own_cost
            if own is not None:
                logits.append(share * calibration.on_logits(own[0]))
        if not members:
            return None
        held_out = np.sum(logits, axis=0) if len(logits) == len(members) else None
        order = DeliveryOrder(members, self._rows, held_out, fitted_rows=self._fitted_rows)
        if explains and self._problem.kind == "flat":
            order = self._explaining(order, chosen[0])
        delivery = self._dispatcher.ask(order)
        cost = delivery.cost or cost
        return {
            **self._validation_scores(delivery, blend),
            **self._test_scores(delivery),
            "members": list(blend.shares),
            "shares": [round(share, 4) for share in blend.shares.values()],
            "networks": round(cost.networks),
            "architecture": members[0].architecture.to_plain(),
            "description": str(members[0].architecture),
            "mirrored": members[0].mirrored,
            "decision_weights": delivery.decision_weights,
            "parameters": round(cost.parameters),
            "multiply_adds": round(cost.multiply_adds),
            **self._export.facts(delivery.model, cost),
        }, replace(delivery, cost=cost)

    def _explaining(self, order: DeliveryOrder, largest: Training) -> DeliveryOrder:
        """The blend has learnt from the held-out rows, so its largest member stands in for it, as it was scored."""
        scored = as_scored(self._dispatcher.weights(largest.number) or [], len(self._problem.folds))
        member = Member(order.members[0].architecture, scored, 1.0, self._candidates.calibration(largest))
        seconds = _EXPLAINING_SHARE * (self._dispatcher.settings.time or _UNTIMED_SECONDS)
        return replace(order, explained=member, explaining_seconds=seconds)

    def _validation_scores(self, delivery: Delivery, blend: Blend) -> dict[str, Any]:
        """The model's own, unless the same way of choosing does worse on rows that had no part in the choice."""
        metric, merit = self._problem.metric, self._record.merit
        answers = metric.answers(delivery.outputs, delivery.decision_weights)
        own, flattery = metric.score(self._labels, answers), 0.0
        if blend.cross_fitted is not None:
            fair = self._scorer.judge(
                self._held_out, from_logits(blend.cross_fitted, self._problem.task), is_calibrated=True
            )
            if merit(fair.score) < merit(own):
                answers = metric.answers(fair.outputs, fair.decision_weights)
                flattery = _LEFT_UNDER_FOLDS * abs(own - fair.score) if self._problem.folds else 0.0
        widening = _WIDER_UNDER_FOLDS if self._problem.folds else 1.0
        widening *= _WIDER_AFTER_MANY if blend.compared > _MANY else 1.0
        scores = self._scorer.scores("validation", self._labels, answers, flattery, widening)
        # The correction is itself uncertain, so the interval keeps the better end that it would have had without it.
        worse, better = sorted(scores["validation_interval"], key=merit)
        better = metric.bounded(better + own - metric.score(self._labels, answers))
        return {**scores, "validation_interval": sorted((worse, better)), "uncorrected_score": own}

    def _test_scores(self, delivery: Delivery) -> dict[str, Any]:
        if self._problem.test is None or delivery.test_answers is None:
            return {}
        return self._scorer.scores("test", self._problem.test.labels, delivery.test_answers)

    def _tested_again(self) -> dict[str, Any]:
        """best.keras as it is, since the test data may be new."""
        best = self._record.best
        assert best
        earlier = self._record.delivered or {
            "members": [best.number],
            "validation_score": best.score,
            "architecture": self._dispatcher.architecture_of(best.job).to_plain(),
            "decision_weights": self._record.decision_weights,
        }
        result = {
            key: value for key, value in earlier.items() if key not in ("event", "at") and not key.startswith("test_")
        }
        if self._problem.test is None:
            return result
        model = (self._folder.path / BEST_MODEL).read_bytes()
        order = DeliveryOrder([], model=model, decision_weights=earlier.get("decision_weights"))
        return result | self._test_scores(self._dispatcher.ask(order))
