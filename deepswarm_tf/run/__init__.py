"""The one loop for every strategy: plan the budget, search, compare finalists, train the winner, deliver it."""
