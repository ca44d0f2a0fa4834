"""The values that KerasTuner's Hyperband adds to each trial, which scripts written for it may read."""

CONTINUES = "tuner/trial_id"  # only in a trial that continues another
EPOCHS, INITIAL_EPOCH, BRACKET, ROUND = "tuner/epochs", "tuner/initial_epoch", "tuner/bracket", "tuner/round"
DEFAULT_EPOCHS = 100


def rungs_below(epochs: int, factor: int) -> int:
    """Trials are compared after 1, factor, factor², ... epochs."""
    count = 0
    while factor**count < epochs:
        count += 1
    return count


def values_at_start(epochs: int, initial_epoch: int, factor: int) -> dict[str, int]:
    """All trials are in one bracket, which has a round for each rung."""
    return {
        EPOCHS: epochs,
        INITIAL_EPOCH: initial_epoch,
        BRACKET: rungs_below(epochs, factor),
        ROUND: rungs_below(initial_epoch + 1, factor),
    }


def values_at_end(epochs_done: int, factor: int) -> dict[str, int]:
    """A script may train the best values again for "tuner/epochs", so that becomes the number that was scored."""
    return {EPOCHS: epochs_done, ROUND: rungs_below(epochs_done, factor)}
