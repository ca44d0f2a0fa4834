import csv
import json
import shutil
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from fakes import FakeBackend, fake_search, images

from deepswarm_tf import Dataset
from deepswarm_tf.errors import DataError, SearchError, SettingsError
from deepswarm_tf.storage.record import Record

TINY = {
    "Nodes": {
        "Input": {"type": "Input", "transitions": {"Conv": 1}},
        "Conv": {"type": "Conv2D", "attributes": {"filter_count": [4, 8]}, "transitions": {"Conv": 1, "Output": 1}},
        "Output": {"type": "Output"},
    },
    "max_depth": 2,
}


def story(record):
    return [(each.job, each.score, record.trials[each.job.trial].architecture) for each in record.trainings]


def rows(folder):
    with (folder / "trials.csv").open() as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("strategy", ["aco", "ga", "random"])
def test_a_run_leaves_its_folder(tmp_path, strategy):
    fake_search(tmp_path, strategy=strategy)
    summary = json.loads((tmp_path / "summary.json").read_text())
    assert (summary["trials"], summary["classes"], summary["test_score"]) == (8, [0, 1, 2], None)
    assert len({row["architecture"] for row in rows(tmp_path)}) == 8
    assert {"settings.yaml", "best.keras", "weights", "report.html"} <= {path.name for path in tmp_path.iterdir()}


@pytest.mark.parametrize(
    "overrides",
    [
        {"strategy": "aco"},
        {"strategy": "aco", "data__kind": "flat", "trials": 16, "aco__guided": False},
        {"strategy": "random", "settings": "cells"},
        {"strategy": "ga", "ga__population": 3, "partial__schedule": "linear", "penalty__kind": "multiply_adds"},
    ],
)
def test_cut_off_at_any_line_a_run_resumes_to_the_same_end(tmp_path, overrides):
    overrides = {"trials": 5, **overrides}
    unbroken = fake_search(tmp_path / "whole", **overrides)
    lines = (tmp_path / "whole/journal.jsonl").read_text().splitlines(keepends=True)
    for cut in range(1, len(lines), 2 if len(lines) < 50 else 5):
        folder = shutil.copytree(tmp_path / "whole", tmp_path / str(cut))
        (folder / "journal.jsonl").write_text("".join(lines[:cut]))
        assert story(fake_search(folder, **overrides)) == story(unbroken), cut


def test_the_seed_matters(tmp_path):
    assert story(fake_search(tmp_path / "a", seed=0)) != story(fake_search(tmp_path / "b", seed=1))


def test_an_interrupt_leaves_the_best_so_far(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        fake_search(tmp_path, backend=FakeBackend({4: "interrupt"}))
    best = max(rows(tmp_path), key=lambda row: float(row["score"]))
    assert len(rows(tmp_path)) == 3
    assert (tmp_path / "best.keras").read_text() == f"model of search:{int(best['trial']) - 1}"
    assert json.loads((tmp_path / "summary.json").read_text())["validation_score"] == float(best["score"])


def test_the_final_training_goes_on_from_its_checkpoint(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        fake_search(tmp_path, backend=FakeBackend({("final", 3): "interrupt"}, legs=4))
    record = fake_search(tmp_path, backend=FakeBackend({("final", 1): "fail", ("final", 2): "fail"}, legs=4))
    assert record.best.job.purpose == "final"
    assert not list(tmp_path.glob("checkpoint*"))


def test_a_finished_run_is_left_as_it_is_or_extended(tmp_path):
    first = fake_search(tmp_path, trials=4)
    assert story(fake_search(tmp_path, trials=4, backend=FakeBackend({"all": "fail"}))) == story(first)
    extended = fake_search(tmp_path, trials=7)
    assert story(extended)[: len(first.trainings)] == story(first)
    assert len(rows(tmp_path)) == 7
    assert extended.best.score >= first.best.score


def test_changed_settings_and_other_data_are_refused(tmp_path):
    fake_search(tmp_path, trials=2)
    before = (tmp_path / "settings.yaml").read_text()
    with pytest.raises(SettingsError, match=r"aco.ant_count was 4, and is now 9"):
        fake_search(tmp_path, trials=3, aco__ant_count=9)
    with pytest.raises(DataError, match="not the data"):
        fake_search(tmp_path, *images(seed=1), trials=3)
    assert (tmp_path / "settings.yaml").read_text() == before
    assert Record(tmp_path).finished


@pytest.mark.parametrize(
    ("kind", "key"), [("flat", "cutout"), ("flat", "width_shift_range"), ("signal", "horizontal_flip")]
)
def test_augmentation_that_the_data_cannot_take_is_refused(tmp_path, kind, key):
    with pytest.raises(SettingsError, match=f"{key}, which {kind} data"):
        fake_search(tmp_path, data__kind=kind, final__augment={key: 1})


def test_a_mistake_leaves_no_folder(tmp_path):
    with pytest.raises(SettingsError, match="max_parameters"):
        fake_search(tmp_path / "run", max_parameters=10)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("strategy", ["aco", "ga", "random"])
def test_an_exhausted_space_ends_the_search(tmp_path, strategy, capsys):
    assert len(fake_search(tmp_path, settings=TINY, trials=50, strategy=strategy, verbose=True).trials) == 6
    assert "every candidate in the space has been tried" in capsys.readouterr().out


def test_a_failed_trial_keeps_its_cause_and_never_wins(tmp_path):
    record = fake_search(tmp_path, backend=FakeBackend({1: "fail", 5: "fail"}))
    assert [row["trial"] for row in rows(tmp_path) if row["cause"].startswith("diverged")] == ["1", "5"]
    assert record.best.job.trial not in (1, 5)


def test_failing_alike_stops_early(tmp_path):
    with pytest.raises(SearchError, match="the loss became NaN"):
        fake_search(tmp_path, backend=FakeBackend({"all": "fail"}))
    assert len(rows(tmp_path)) == 3


def test_a_failed_final_training_delivers_the_best_trial(tmp_path):
    record = fake_search(tmp_path, backend=FakeBackend({("final", 1): "fail"}))
    assert record.finished
    assert record.best.job.purpose != "final"


def test_with_loss_the_lowest_wins(tmp_path):
    record = fake_search(tmp_path, metrics="loss", final__finalists=0, final__epochs=0)
    assert record.best.score == min(each.score for each in record.trainings)


@pytest.mark.parametrize("settings", ["images", "cells"])
def test_the_donor_shares_the_longest_prefix(tmp_path, settings):
    record = fake_search(tmp_path, settings=settings, trials=25, reuse_patience=100)
    searched = [trial.latest for trial in record.trials.values()]
    assert sum(each.job.start_from is not None for each in searched) > 10
    for place, heir in enumerate(searched):
        architecture = record.trials[heir.job.trial].architecture
        offers = [
            (architecture.shared_layers(record.trials[each.job.trial].architecture), each.score, each.number)
            for each in searched[:place]
        ]
        untrained_count = sum(layer.type in ("Input", "Whitening") for layer in architecture.layers)
        assert heir.job.start_from == (max(offers)[2] if offers and max(offers)[0] > untrained_count else None)
        assert (heir.job.inherited_steps > 0) == (heir.job.start_from is not None)


def test_a_donor_that_leads_to_no_gain_is_passed_over(tmp_path):
    trainings = fake_search(tmp_path, trials=25, reuse_patience=1).trainings
    let_down = [
        each.job.start_from
        for each in trainings
        if each.job.start_from is not None and each.score <= trainings[each.job.start_from].score
    ]
    assert len(let_down) == len(set(let_down)) > 0


def test_an_heir_trains_less_by_what_it_inherits_unless_epochs_are_set(tmp_path):
    reusing, fresh, counted = (
        fake_search(tmp_path / str(number), trials=30, strategy="random", **overrides)
        for number, overrides in enumerate([{}, {"reuse_weights": False}, {"backend__epochs": 2}])
    )
    assert len({trial.latest.job.steps for trial in counted.trials.values()}) == 1
    shares = []
    for trial in reusing.trials.values():
        job = trial.latest.job
        donor = None if job.start_from is None else reusing.trials[reusing.trainings[job.start_from].job.trial]
        shares.append(trial.architecture.shared_work(donor.architecture) if donor else 0)
        afresh = fresh.trials[trial.number].latest.job.steps
        assert job.steps == max(64, round(afresh * (1 - 0.5 * shares[-1] ** 0.5)))
    assert max(shares) > 0.3


def test_finalists_are_not_near_copies_of_each_other(tmp_path):
    record = fake_search(tmp_path, trials=30)
    chosen = [record.trials[each.job.trial].architecture for each in record.trainings if each.job.purpose == "finalist"]
    assert max(later.shared_work(earlier) for earlier, later in combinations(chosen, 2)) < 0.75


def test_finalists_start_afresh_on_equal_terms(tmp_path):
    jobs = [each.job for each in fake_search(tmp_path).trainings if each.job.purpose == "finalist"]
    assert len(jobs) == 3
    assert {(job.start_from, job.steps, job.seed) for job in jobs} == {(None, jobs[0].steps, jobs[0].seed)}


@pytest.mark.parametrize(("harmful", "flips"), [(set(), True), ({"horizontal_flip"}, False)])
def test_flips_are_used_unless_they_harm(tmp_path, harmful, flips):
    record = fake_search(tmp_path, backend=FakeBackend({"harmful": harmful}))
    assert record.best.job.augmentation.get("horizontal_flip", False) == flips


def test_an_ensemble_is_made_of_the_best_finalists(tmp_path):
    record = fake_search(tmp_path, final__ensemble=2)
    finalists = sorted(
        (each for each in record.trainings if each.job.purpose == "finalist"), key=lambda each: -each.score
    )
    members = [record.trainings[number] for number in record.result["members"]]
    assert [each.job.trial for each in members] == [each.job.trial for each in finalists[:2]]
    assert record.result["parameters"] == sum(each.parameters for each in members)


def test_no_training_passes_the_limits(tmp_path):
    record = fake_search(tmp_path, trials=20, max_parameters=60_000, max_multiply_adds=2_000_000)
    assert max(each.parameters for each in record.trainings) <= 60_000
    assert max(each.multiply_adds for each in record.trainings) <= 2_000_000


def test_a_known_genome_goes_on_from_its_checkpoint(tmp_path):
    record = fake_search(
        tmp_path,
        time=None,
        strategy="ga",
        ga__population=4,
        ga__generations=4,
        backend__epochs=4,
        backend__batch_size=50,
        partial__schedule="linear",
        partial__first=0.25,
    )
    steps_per_epoch = record.data["rows"] / 50
    continued = [trial.searched for trial in record.trials.values() if len(trial.searched) > 1]
    assert continued
    assert len(rows(tmp_path)) == len(record.trials)
    for first, second, *_ in continued:
        assert (second.job.start_from, second.job.first_step) == (first.number, first.job.steps)
        assert second.job.first_step + second.job.steps == pytest.approx(
            4 * second.job.fidelity * steps_per_epoch, abs=1
        )
    assert sorted({each.job.fidelity for each in record.trainings if each.job.purpose == "search"}) == [
        0.25,
        0.5,
        0.75,
        1,
    ]


def test_adaptive_training_grows_only_after_a_round_without_gain(tmp_path):
    record = fake_search(tmp_path, trials=30, aco__ant_count=2, partial__schedule="adaptive")
    efforts = [trial.latest.job.fidelity for trial in record.trials.values()]
    assert efforts == sorted(efforts)
    assert efforts[:3] == [0.25] * 3
    assert efforts[-1] > 0.25


def test_the_papers_penalty(tmp_path):
    record = fake_search(tmp_path, penalty__kind="time", penalty__per_hour=0.05, penalty__charge="total")
    for each in (trial.latest for trial in record.trials.values()):
        assert each.fitness == pytest.approx(each.score - 0.05 * each.outcome.step_seconds / 3600, abs=1e-12)


def test_times_of_unlike_devices_are_not_ranked_together(tmp_path):
    backend = FakeBackend({3: "another device"})
    with pytest.raises(SettingsError, match="cannot be compared"):
        fake_search(tmp_path / "a", backend=backend, penalty__kind="time")
    assert fake_search(tmp_path / "b", backend=backend, penalty__kind="multiply_adds").finished


def test_a_run_can_begin_from_another(tmp_path):
    earlier = fake_search(tmp_path / "a")
    later = fake_search(tmp_path / "b", *images(3000), from_run=str(tmp_path / "a"), seed=5)
    assert later.trials[1].architecture == earlier.trials[earlier.best.job.trial].architecture


def test_new_test_data_is_scored_without_more_training(tmp_path):
    x, y = images()
    first = fake_search(tmp_path, x, y)
    second = fake_search(tmp_path, Dataset(x, y, *images(90, seed=3)))
    assert story(second) == story(first)
    assert second.result["test_score"] > 0.5


def test_a_few_hundred_rows_are_cross_validated_without_inheritance(tmp_path):
    rng = np.random.default_rng(0)
    record = fake_search(tmp_path, rng.normal(size=(150, 4)), rng.integers(0, 2, 150))
    assert record.data["folds"] > 1
    assert all(each.job.start_from is None for each in record.trainings)
    assert len(np.load(tmp_path / "validation.npz")["labels"]) == 150


def test_lists_under_backend_are_searched_and_reach_the_training(tmp_path):
    lists = {
        "backend__learning_rate": [0.1, 0.2],
        "backend__weight_decay": ["auto", 0.5],
        "backend__batch_size": [8, 64],
    }
    for strategy in ("aco", "ga"):
        record = fake_search(tmp_path / strategy, settings=TINY, strategy=strategy, trials=100, **lists)
        jobs = [trial.latest.job for trial in record.trials.values()]
        assert len(jobs) == 6 * 8 and len({(job.learning_rate, job.weight_decay, job.batch_size) for job in jobs}) == 8
        final, spec = record.trainings[-1].job, record.trials[record.trainings[-1].job.trial].spec
        assert (final.learning_rate, final.batch_size) == (spec.recipe.learning_rate, spec.recipe.batch_size)


def test_flips_that_cost_much_of_a_weak_score_are_not_taken(tmp_path):
    class Signs(FakeBackend):
        def train(self, order):
            trained, flips = super().train(order), "horizontal_flip" in order.job.augmentation
            outcome = replace(trained.outcome, score=0.5 if flips else 0.6, squared_error=0.21 if flips else 0.2)
            return replace(trained, outcome=outcome)

    assert "horizontal_flip" not in fake_search(tmp_path, backend=Signs()).trainings[-1].job.augmentation


def test_a_thousand_trials_make_a_short_terminal_and_a_small_page(tmp_path, capsys):
    rng = np.random.default_rng(0)
    fake_search(tmp_path, rng.normal(size=(100, 4)), np.arange(100) % 2, trials=1000, strategy="random", verbose=True)
    assert len(rows(tmp_path)) == 1000 and len(capsys.readouterr().out.splitlines()) < 120
    assert (tmp_path / "report.html").stat().st_size < 400_000


def test_the_users_own_loss_gets_no_fitted_trials(tmp_path):
    x = np.random.default_rng(0).normal(size=(100, 4))
    record = fake_search(tmp_path, x, x[:, 0] ** 2, trials=16, strategy="random", backend__loss="huber")
    assert len(record.trained_trials) == 16


def test_under_a_penalty_the_fittest_is_delivered_and_not_the_most_accurate(tmp_path):
    record = fake_search(tmp_path, penalty__kind="multiply_adds", penalty__weight=0.5, final__epochs=0, seed=1)
    searched = [trial.latest for trial in record.trials.values()]
    assert record.best is max(searched, key=lambda each: each.fitness) is not max(searched, key=lambda each: each.score)


def test_an_ensemble_that_is_asked_for_later_is_delivered(tmp_path):
    fake_search(tmp_path, final__ensemble=1)
    assert len(fake_search(tmp_path, final__ensemble=3).result["members"]) == 3
