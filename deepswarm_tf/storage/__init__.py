"""The run folder: the journal, what it adds up to, and the weight store."""
