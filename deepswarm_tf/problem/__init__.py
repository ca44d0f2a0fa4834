"""Examples → one `Problem`: features, coded labels, fixed splits and a metric."""
