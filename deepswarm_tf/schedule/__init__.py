"""What to run next. Nothing here trains, writes or reads a clock."""
