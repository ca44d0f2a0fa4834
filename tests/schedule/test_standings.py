from types import SimpleNamespace

from deepswarm_tf.schedule.standings import by_finalist_score


def training(trial, score, smooth_score, fitness=None):
    outcome = SimpleNamespace(smooth_score=smooth_score, squared_error=0.1)
    return SimpleNamespace(
        job=SimpleNamespace(trial=trial), score=score, fitness=fitness, outcome=outcome, succeeded=True
    )


def test_a_smooth_fitness_is_not_taken_for_a_penalty():
    trials = {
        number: SimpleNamespace(latest=training(number, score, 0.6, fitness=0.6))
        for number, score in ((1, 0.7), (2, 0.9))
    }
    finalists = [training(1, 0.80, 0.70), training(2, 0.81, 0.71)]
    assert by_finalist_score(SimpleNamespace(trials=trials, merit=float), finalists) == [trials[2], trials[1]]
