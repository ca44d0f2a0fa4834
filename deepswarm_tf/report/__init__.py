"""What people see of a run: the terminal view and the HTML report, made from the record alone."""
