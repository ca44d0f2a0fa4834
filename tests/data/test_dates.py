"""Run folders hold a fingerprint of dates as pandas read them."""

from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from deepswarm_tf.sources import dates

DAYS = ["%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%y", "%B %d, %Y", "%a, %d %b %Y"]
TIMES = [" %H:%M", "T%H:%M:%S", " %H:%M:%S.%f", ", %I:%M %p", " %I:%M:%S%p"]
ZONES = ["", " UTC", "+02:00", " -0530", " GMT+2", " +0200 (CEST)"]


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=400, derandomize=True, database=None, deadline=None)
@given(
    st.datetimes(datetime(1000, 1, 1)),
    st.sampled_from(DAYS),
    st.just("") | st.tuples(st.sampled_from(TIMES), st.sampled_from(ZONES)).map("".join),
    st.booleans(),
)
def test_dates_are_read_as_pandas_reads_them(moment, day, time, day_first):
    text = moment.strftime(day + time)
    expected = pd.to_datetime([text], format="mixed", dayfirst=day_first and day[1] in "dm", utc=True)
    assert dates.looks_like_date(text)
    assert dates.parse_days([text], day_first) == dates.days(expected.tz_localize(None).to_numpy())


def test_iso_forms_are_read_in_a_column_of_dates():
    assert dates.parse_days(["1970", "1970-02", "19700103", "19700103T1200Z"], False).tolist() == [0, 31, 2, 2.5]


def test_what_is_no_date_is_a_gap():
    texts = ["", "soon", "2023-02-29", "2024-01-31 24:00", "3 Mars 2024", "before 3 May 2024", "1/2/2024 10:00 EST"]
    assert np.isnan(dates.parse_days([*texts, "1701021030000"], False)).all()
