"""Restoring a strategy from the record."""

from deepswarm_tf.storage.record import Record
from deepswarm_tf.strategies import Proposal, Strategy


def replay(record: Record, strategy: Strategy) -> dict[int, Proposal]:
    """Returns the proposals that still await a result, by number."""
    untold = {}
    for event in record.strategy_events:
        if event["event"] == "proposal":
            proposal = Proposal.from_plain(event["proposal"])
            strategy.accept(proposal)
            untold[proposal.number] = proposal
        else:
            strategy.tell(untold.pop(event["number"]), event["fitness"])
    return untold
