"""Carries out orders with Keras: fits or trains one candidate and scores it, or assembles the chosen model."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import replace
from functools import cache, lru_cache, partial, wraps
from typing import Any

import keras
import numpy as np
from scipy import special

from deepswarm_tf.clock import Clock
from deepswarm_tf.errors import SettingsError, UserError
from deepswarm_tf.jobs import DeviceProfile, Outcome
from deepswarm_tf.model.files import behind, reading_files, table_model
from deepswarm_tf.model.inference import from_bytes, predict_part, predict_rows, to_bytes
from deepswarm_tf.model.network import Network, Scaling, assemble
from deepswarm_tf.problem.calibration import Calibration, average, from_logits, to_logits
from deepswarm_tf.problem.problem import Part
from deepswarm_tf.problem.scoring import Judgement, Scorer
from deepswarm_tf.space.cost import Cost
from deepswarm_tf.storage.weights import Weights
from deepswarm_tf.train.baseline import Baseline
from deepswarm_tf.train.compilation import enable_compilation_cache
from deepswarm_tf.train.device import (
    benefits_from_accelerator,
    cpu_name,
    device_name,
    is_out_of_memory,
    keras_sees_gpu,
    measure_matmul_flops,
)
from deepswarm_tf.train.fit import Diverged
from deepswarm_tf.train.fitted import Fitter, few_threads
from deepswarm_tf.train.gradient import GradientTrainer, Leg
from deepswarm_tf.train.importance import Predict, permutation_importance
from deepswarm_tf.train.measure import measure_export
from deepswarm_tf.train.orders import (
    BaselineOrder,
    Delivery,
    DeliveryOrder,
    ExportOrder,
    Member,
    ProfileOrder,
    Setup,
    Trained,
    TrainOrder,
)

_SMALLEST_BATCH = 8
_MOST_KEPT_LOGITS = 2_000_000  # with more, as with thousands of classes, nothing is blended


def _on_selected_device(method: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(method)
    def run_on_device(backend: "KerasBackend", order: Any) -> Any:
        with keras.device("cpu") if backend.avoids_gpu else nullcontext():
            return method(backend, order)

    return run_on_device


class KerasBackend:
    def __init__(self, setup: Setup) -> None:
        if setup.exports and keras.backend.backend() != "tensorflow":
            raise SettingsError(
                "max_size and max_latency are checked on a LiteRT export, which needs Keras's TensorFlow backend. "
                "Run with KERAS_BACKEND=tensorflow, or use max_parameters and max_multiply_adds."
            )
        self._problem, self._metric = setup.problem, setup.problem.metric
        self._scaling = Scaling.learn(setup.problem, setup.settings.recipe == "fast", setup.weights_folder)
        self._scorer, self._clock, has_gpu = Scorer(setup.problem), Clock(), keras_sees_gpu()
        is_accelerator = has_gpu and benefits_from_accelerator(setup.problem)
        self._profile, self.avoids_gpu = DeviceProfile(is_accelerator), has_gpu and not is_accelerator
        self._device = device_name() if is_accelerator else cpu_name()
        if is_accelerator:
            enable_compilation_cache()
        self.gradient = GradientTrainer(setup, self._scaling, self._scorer, self._clock, is_accelerator)
        self._fitter = lru_cache(maxsize=1)(partial(Fitter, setup.problem, self._scaling, folder=setup.cache))
        self._branches = setup.file_branches
        self._file_reader = cache(partial(reading_files, setup.problem, setup.file_branches, setup.weights_folder))
        self._held_out = lru_cache(maxsize=4)(setup.problem.held_out)

    def profile_device(self, order: ProfileOrder) -> DeviceProfile:
        """A matrix product predicts the speed of convolutions. On a CPU, other networks' steps are mostly overhead."""
        if not (order.measures_speed and (self._profile.is_accelerator or self._problem.kind == "image")):
            return self._profile
        dtype = keras.DTypePolicy(self.gradient.optimisation.precision).compute_dtype
        return replace(self._profile, matmul_flops=measure_matmul_flops(dtype, self._profile.is_accelerator))

    @_on_selected_device
    def train(self, order: TrainOrder) -> Trained:
        began = self._clock.now()
        if order.checkpoint:
            order = _with_batch_size(order, order.checkpoint["batch_size"])
        while True:
            try:
                trained = (
                    self._fitted(order)
                    if order.job.is_fitted
                    else self._trained(order, self.gradient.train(order, began))
                )
                break
            except Exception as error:  # whatever a candidate does, it costs only its own trial
                out_of_memory = is_out_of_memory(error)
                self.gradient.discard_learner()
                if out_of_memory and self.gradient.resident_data.is_enabled:
                    self.gradient.resident_data.disable()
                elif out_of_memory and order.job.batch_size > _SMALLEST_BATCH and not order.job.is_fitted:
                    order = replace(_with_batch_size(order, order.job.batch_size // 2), checkpoint=None)
                else:
                    trained = Trained(Outcome("failed", cause=_cause(error, out_of_memory)))
                    break
        seconds = self._clock.now() - began + (order.checkpoint or {}).get("seconds", 0.0)
        if trained.checkpoint:
            trained.checkpoint["seconds"] = seconds
        precision = self.gradient.optimisation.precision
        outcome = replace(trained.outcome, seconds=round(seconds, 3), device=self._device, precision=precision)
        return replace(trained, outcome=outcome)

    @_on_selected_device
    def deliver(self, order: DeliveryOrder) -> Delivery:
        problem, outputs, rule = self._problem, np.empty(0), order.decision_weights
        cost = None
        if order.model:
            saved, model = order.model, from_bytes(order.model)
            model = table_model(model) if self._branches else model
        else:
            held_out = self._held_out(order.validation_rows)
            fitter = partial(self._fitter, order.fitted_rows, order.validation_rows, False)
            networks = self._networks(order.members, fitter)
            offsets = [
                member.share * member.calibration.offset
                for member in order.members
                if member.calibration.offset is not None
            ]
            blended = Calibration(problem.task, offset=np.sum(offsets, axis=0) if offsets else None)
            # Training in a lower precision gave outputs that are not quite those of the saved model. But under folds,
            # or with a fitted member, that model has learnt from the held-out rows.
            has_learnt = problem.folds or not all(member.bag for member in order.members)
            if order.held_out is not None and (has_learnt or self.gradient.optimisation.precision == "float32"):
                raw = from_logits(order.held_out, problem.task)
            else:
                raw = predict_part(assemble(networks[0], self._scaling, networks[1], blended), held_out[0])
            judged = self._scorer.judge(held_out, raw, is_calibrated=bool(offsets))
            outputs, rule = judged.outputs, judged.decision_weights
            model = assemble(networks[0], self._scaling, networks[1], judged.calibration.after(blended))
            costs = [each.architecture.cost_with(each in networks[1]) for each in networks[0]]
            costs += [replace(each.architecture.cost, networks=0) for each in self._branches.values()]
            whole = self._whole(model)
            saved, cost = to_bytes(whole), replace(sum(costs[1:], costs[0]), parameters=whole.count_params())
        answers = partial(self._metric.answers, decision_weights=rule)
        tested = None if problem.test is None else predict_part(model, problem.test, reduce=answers)
        importance = permutation_importance(problem, self._with_unseen_rows(order), order.explaining_seconds)
        return Delivery(saved, outputs, tested, rule, cost, importance)

    def _with_unseen_rows(self, order: DeliveryOrder) -> Iterator[tuple[Predict, Part]]:
        """The explained member as it is without each fold's held-out rows, and those rows."""
        problem, member = self._problem, order.explained
        if member is None:
            return
        splits = problem.splits(order.validation_rows)
        for fold in reversed(problem.bagged_folds):
            train, held = splits[fold]
            # Without units, a head is fitted to the training rows alone.
            apart = replace(problem, train=replace(train, units=None), validation=held, folds=())
            fitter = partial(Fitter, apart, self._scaling, order.fitted_rows)
            networks, _ = self._networks([replace(member, bag=member.bag[fold : fold + 1])], fitter)
            model = assemble(networks, self._scaling, (), replace(member.calibration, scale=1.0))
            yield partial(predict_rows, model, may_trace=False), held

    @_on_selected_device
    def measure(self, order: ExportOrder) -> Cost:
        return measure_export(order.model, self._problem, self._scaling)

    @_on_selected_device
    def compare(self, order: BaselineOrder) -> dict[str, Any] | UserError | None:
        try:
            baseline = Baseline(order.model, self._problem)
        except UserError as error:  # raised here, it would count as the worker's failure
            return error
        return baseline.compared(order) if order.ours else None

    def _fitted(self, order: TrainOrder) -> Trained:
        job, task = order.job, self._problem.task
        with few_threads(min(len(self._problem.train), job.fitted_rows or len(self._problem.train))):
            fitter = self._fitter(job.fitted_rows, job.validation_rows, job.purpose == "survey")
            before, fit = fitter.features.pass_seconds, fitter.fit(order.architecture)
            seconds = round(fitter.features.pass_seconds - before, 4)
            outcome = Outcome("ok", step_seconds=seconds, mirrored=order.architecture.is_mirrored)
            trained = self._scored(order, outcome, fitter.held_out, [from_logits(fit.logits, task)], [])
        trained = self._smoothed(trained, *fit.every_row)
        return replace(trained, logits=None) if job.purpose == "survey" else trained

    def _smoothed(
        self, trained: Trained, logits: np.ndarray, labels: np.ndarray, weights: np.ndarray | None
    ) -> Trained:
        """A metric that counts labels moves in steps, and ranks trials less well than their log loss does."""
        if self._problem.task != "classification" or self._metric.reads != "labels":
            return trained
        logits = Calibration.from_plain("classification", trained.outcome.calibration).on_logits(logits)
        log_rates = special.log_softmax(logits, axis=1)[np.arange(len(labels)), labels]
        smooth_score = math.exp(np.average(log_rates, weights=weights))
        return replace(trained, outcome=replace(trained.outcome, smooth_score=smooth_score))

    def _trained(self, order: TrainOrder, leg: Leg) -> Trained:
        job, folds, last = order.job, leg.folds, leg.folds[-1]
        outcome = Outcome(
            "paused" if leg.checkpoint else "ok",
            curve=last.curve,
            steps=round(sum(fold.step for fold in folds) / (len(self._problem.folds) or 1)),
            batch_size=job.batch_size,
            step_seconds=round(sum(fold.step_seconds for fold in folds), 3),
        )
        if leg.checkpoint and (self._problem.folds or not last.weights):
            return Trained(outcome, checkpoint=leg.checkpoint)
        held_out = self._held_out(job.validation_rows)
        # By each fold's last checks, since the clock or a callback may have left some folds with fewer.
        numbers = list(zip(*(sorted(fold.outputs, reverse=True) for fold in folds), strict=False))
        checks = {
            each: np.concatenate([fold.outputs[n] for fold, n in zip(folds, each, strict=True)]) for each in numbers
        }
        best: tuple[int, ...] = (last.best_check,)
        if self._problem.folds:
            best = numbers[0] if len(checks) == 1 else max(checks, key=lambda each: self._merit(held_out, checks[each]))
        if not all(number in fold.weights for fold, number in zip(folds, best, strict=True)):
            raise Diverged(f"the validation {self._metric.name} is nan")
        weights, raw = [fold.weights[number] for fold, number in zip(folds, best, strict=True)], checks.pop(best)
        outcome = replace(outcome, best_at=round(best[-1] / last.checks, 2))
        if job.may_mirror and not leg.checkpoint:
            views = (leg.learner.predict(part, own, mirrored=True) for part, own in zip(held_out, weights, strict=True))
            mirrored, error = np.concatenate(list(views)), self._squared_error(held_out, raw)
            guessed = self._squared_error(held_out, np.broadcast_to(raw.mean(axis=0), raw.shape))
            kept = (guessed - self._squared_error(held_out, mirrored)) / max(guessed - error, 1e-12)
            outcome = replace(outcome, mirror_lead=round(kept, 3))
            both = average([raw, mirrored], self._problem.task)
            is_closer = job.purpose == "final" and self._squared_error(held_out, both) < error
            if is_closer and self._merit(held_out, both) >= self._merit(held_out, raw):
                outcome, raw = replace(outcome, mirrored=True), both
        trained = self._scored(order, outcome, held_out, [raw, *checks.values()], weights[-1])
        if self._problem.kind == "flat" and self.gradient.optimisation.is_fast:
            labels = np.concatenate([part.labels for part in held_out])
            trained = self._smoothed(trained, to_logits(raw, self._problem.task), labels, None)
        if trained.logits is not None:  # without them, the delivered model is scored again
            weights = [*self.gradient.topped_up(leg, weights, outcome.best_at), *weights]
        return replace(trained, weights=weights, checkpoint=leg.checkpoint)

    def _scored(
        self, order: TrainOrder, outcome: Outcome, held_out: list[Part], checks: list[np.ndarray], weights: Weights
    ) -> Trained:
        """The first of the `checks` is the one that gives the score, and `weights` are those of one network.

        A fitted trial has none: it is fitted again when its model is wanted.
        """
        job, task, model = order.job, self._problem.task, None
        judged = self._scorer.judge(held_out, checks[0])
        if not math.isfinite(judged.score):
            raise Diverged(f"the validation {self._metric.name} is {judged.score}")
        outcome = replace(
            outcome,
            score=judged.score,
            squared_error=self._squared_error(held_out, checks[0]),
            calibration=judged.calibration.to_plain(),
        )
        if job.purpose == "final" and outcome.status == "ok":  # its delivery comes next
            outcome = replace(outcome, interval=self._interval(held_out, judged))
        elif self._metric.merit(judged.score) > order.merit_to_beat:
            member = Member(order.architecture, [weights] if weights else [], 1.0, Calibration(task))
            networks, mirrored = self._networks(
                [member], partial(self._fitter, job.fitted_rows, job.validation_rows, False)
            )
            model = to_bytes(self._whole(assemble(networks, self._scaling, mirrored, judged.calibration)))
            outcome = replace(outcome, decision_weights=judged.decision_weights)
        is_kept = outcome.status == "ok" and (self._problem.folds or checks[0].size <= _MOST_KEPT_LOGITS)
        return Trained(
            outcome, model=model, logits=np.array([to_logits(each, task) for each in checks]) if is_kept else None
        )

    def _networks(self, members: Sequence[Member], fitter: Callable[[], Fitter]) -> tuple[list[Network], list[Network]]:
        """In stock layers, each weighted for the sum; and those of them that see the mirror image too."""
        parts, fitted = [], defaultdict(list)
        for member in members:
            architecture = member.architecture
            weight = member.share * member.calibration.scale / (1 + (member.mirrored or architecture.is_mirrored))
            parts += [(architecture, each, weight / len(member.bag), member.mirrored) for each in member.bag]
            if not member.bag:
                fitted[architecture.layers[0], architecture.is_mirrored].append((architecture, weight))
        for (_, mirrored), alike in fitted.items():
            with few_threads(len(self._problem.train)):
                merged = fitter().merged(alike)
            parts.append((*merged, sum(weight for _, weight in alike), mirrored))
        networks = []
        for number, (architecture, weights, weight, _) in enumerate(parts, start=1):
            networks.append(
                Network(architecture, self._scaling, prefix=f"member{number}_" * (len(parts) > 1), weight=weight)
            )
            networks[-1](keras.Input(self._scaling.shape, dtype="float32"))
            networks[-1].set_weights(weights)
        return networks, [network for network, part in zip(networks, parts, strict=True) if part[-1]]

    def _whole(self, model: keras.Model) -> keras.Model:
        return behind(self._file_reader(), model) if self._branches else model

    def _merit(self, held_out: list[Part], raw: np.ndarray) -> float:
        return self._metric.merit(self._scorer.judge(held_out, raw).score)

    def _interval(self, held_out: list[Part], judged: Judgement) -> tuple[float, float]:
        answers = self._metric.answers(judged.outputs, judged.decision_weights)
        return self._metric.interval(np.concatenate([part.labels for part in held_out]), answers)

    def _squared_error(self, held_out: list[Part], outputs: np.ndarray) -> float:
        labels = np.concatenate([part.labels for part in held_out])
        expected = labels[:, None] == np.arange(outputs.shape[1]) if labels.ndim == 1 else labels
        errors = (outputs - expected) / self._scaling.target_spread.astype(np.float32)
        return float(np.mean(np.square(errors, out=errors), dtype=np.float64))


def _with_batch_size(order: TrainOrder, size: int) -> TrainOrder:
    job = order.job
    return replace(order, job=replace(job, batch_size=size, steps=job.steps * job.batch_size // size))


def _cause(error: Exception, out_of_memory: bool) -> str:
    kind = "out of memory" if out_of_memory else "diverged" if isinstance(error, Diverged) else type(error).__name__
    text = " ".join(str(error).split())
    return f"{kind}: {text if len(text) <= 500 else f'{text[:200]} ... {text[-300:]}'}"
