"""The suite's tables, from the saved runs."""

import statistics
from collections import Counter
from functools import partial
from pathlib import Path

from benchmarks import records
from benchmarks.suite_ours import OURS
from benchmarks.suite_peers import PEERS, PUBLISHED
from benchmarks.suite_sets import ERROR_RATE, SETS

PAGE = Path(__file__).parent.parent / "docs/suite.md"
KEY = ("machine", "release", "validation", "data", "tool", "limit", "seed")
KINDS = list(dict.fromkeys(data.kind for data in SETS.values()))


def latest(rows):
    """Key → row. A run that was repeated replaces the earlier one."""
    return {tuple(row[name] for name in KEY): row for row in rows}


def limit_of(tool, ours):
    """The seconds that `tool` gets beside a run of ours; None if it runs to its end."""
    return ours if tool in OURS or PEERS[tool].equal_time else PEERS[tool].limit


def where(rows, **wanted):
    return [row for row in rows if wanted.items() <= row.items()]


def values(rows, key):
    return [row[key] for row in rows if row.get(key) is not None]


def figure(name, error):
    if SETS[name].metric == ERROR_RATE:
        return f"{100 * error:.1f}"
    return f"{error:,.0f}" if error >= 1000 else f"{error:#.4g}"


def cell(rows, key, written):
    """The median, the number of seeds if there are several, and any runs without a score."""
    scores = values(rows, key)
    parts = [written(statistics.median(scores)) + (f" (n={len(scores)})" if len(scores) > 1 else "")] if scores else []
    for status, count in Counter(row["status"] for row in rows if row["status"] != "ok").items():
        parts.append(f"{count} {status}" if scores else status)
    return ", ".join(parts)


def median_errors(rows):
    errors = {name: values(where(rows, data=name), "test_error") for name in SETS}
    return {name: statistics.median(each) for name, each in errors.items() if each}


def ratio(ours, theirs, test_rows):
    """The geometric mean of our error over theirs, on the sets that both have."""
    ratios = []
    for name in ours.keys() & theirs.keys():
        # No error at all counts as half an example: a zero would decide the whole mean.
        floor = 0.5 / test_rows[name] if SETS[name].metric == ERROR_RATE else 1e-12
        ratios.append(max(ours[name], floor) / max(theirs[name], floor))
    if not ratios:
        return ""
    return f"{statistics.geometric_mean(ratios):.2f}, ahead on {sum(each < 1 for each in ratios)} of {len(ratios)}"


def usage(rows):
    """Of our runs on one set: the share of the limit used, and the trials."""
    rows = where(rows, tool="ants", status="ok")
    if not rows:
        return ["", ""]
    shares = [100 * row["seconds"] / row["limit"] for row in rows]
    return [records.spread(shares, 0), records.spread(values(rows, "trials"), 0)]


def error_table(rows, names, tools):
    errors = {tool: median_errors(where(rows, tool=tool)) for tool in tools}
    published = {tool: figures for tool, figures in PUBLISHED.items() if figures.keys() >= set(names)}
    errors |= published
    lines = []
    for name in names:
        found, metric = where(rows, data=name), SETS[name].metric
        cells = [cell(where(found, tool=tool), "test_error", partial(figure, name)) for tool in tools]
        cells += [figure(name, figures[name]) for figures in published.values()]
        lines.append([name, "error, %" if metric == ERROR_RATE else metric, *cells, *usage(found)])
    if len(names) > 1 and SETS[names[0]].metric == ERROR_RATE:
        means = [
            figure(names[0], statistics.mean(each[name] for name in names)) if each.keys() >= set(names) else ""
            for each in errors.values()
        ]
        lines.append(["Mean", "error, %", *means, "", ""])
    test_rows = {row["data"]: row["test_rows"] for row in where(rows, status="ok")}
    ratios = ["" if tool == "ants" else ratio(errors.get("ants", {}), errors[tool], test_rows) for tool in errors]
    lines.append(["Ants' error ÷ this", "geometric mean", *ratios, "", ""])
    seconds = [values(where(rows, tool=tool), "seconds") for tool in errors]
    lines.append(["Wall time", "s", *(records.spread(each, 0) if each else "" for each in seconds), "", ""])
    return records.table(["Set", "Test", *errors, "Ants: limit used, %", "Ants: trials"], lines)


def validation_table(rows, names, tools):
    lines = []
    for name in names:
        found = where(rows, data=name)
        cells = [cell(where(found, tool=tool), "validation_score", "{:.5g}".format) for tool in tools]
        lines.append([name, ", ".join(dict.fromkeys(values(found, "metric"))), *cells, *usage(found)])
    return records.table(["Set", "Validation", *tools, "Ants: limit used, %", "Ants: trials"], lines)


def notes(rows):
    """Why a run has no score, or ended early."""
    tools = {}
    for row in rows:
        if (reason := row.get("message") or row.get("ended")) and reason != "the time is spent":
            tools.setdefault((row["data"], reason), {})[row["tool"]] = None
    return "\n".join(f"- {name} ({', '.join(each)}): {reason}" for (name, reason), each in tools.items())


def by_kind(rows):
    """Each kind of data, the release that measured it last, and that release's rows with the peers'."""
    for kind in KINDS:
        of_kind = [row for row in rows if SETS[row["data"]].kind == kind]
        release = next(reversed(values(of_kind, "release")), None)
        yield kind, release, [row for row in latest(of_kind).values() if row["release"] in (None, release)]


def verdict(rows):
    """The ants against each control at the usual limits. Each kind of data is from the last machine to run controls."""
    controls, machines, groups = [tool for tool in OURS if tool != "ants"], {}, {}
    usual = [row for row in where(rows, validation=False) if row["limit"] == SETS[row["data"]].limit]
    for kind, _, of_kind in by_kind(usual):
        if ran := [row["machine"] for row in of_kind if row["tool"] in controls]:
            machines[kind], groups[kind] = ran[-1], where(of_kind, machine=ran[-1])
    groups["all"], lines = [row for group in groups.values() for row in group], []
    for kind, group in groups.items():
        test_rows = {row["data"]: row["test_rows"] for row in where(group, status="ok")}
        ants = median_errors(where(group, tool="ants"))
        ratios = [ratio(ants, median_errors(where(group, tool=tool)), test_rows) for tool in controls]
        lines.append([kind.capitalize(), machines.get(kind, ""), *ratios])
    return records.table(["Ants' error ÷ this", "Machine", *controls], lines) if machines else ""


def tables(rows, machine, validation=False):
    """One machine's table for each kind of data and limit."""
    parts = []
    for kind, release, of_kind in by_kind(where(rows, machine=machine, validation=validation)):
        limits = {row["limit"] for row in of_kind if row["tool"] in OURS or PEERS[row["tool"]].equal_time}
        for limit in sorted(limits or {SETS[row["data"]].limit for row in of_kind}, reverse=True):
            shown = [row for row in of_kind if row["limit"] == limit_of(row["tool"], limit)]
            names = [name for name in SETS if where(shown, data=name)]
            tools = [tool for tool in (*OURS, *PEERS) if where(shown, tool=tool)]
            parts.append(
                f"### {kind.capitalize()}, {limit:g} s: {machine}" + (f", release {release}" if release else "")
            )
            if kind == "photos":
                parts.append("All of these use pretrained weights.")
            parts += [(validation_table if validation else error_table)(shown, names, tools), notes(shown)]
    return "\n\n".join(filter(None, parts))


def publish(rows, page=PAGE):
    machines = sorted({row["machine"] for row in where(rows, validation=False)})
    kinds = [[row for row in rows if SETS[row["data"]].kind == kind] for kind in KINDS]
    records.rewrite(page, "verdict", [verdict(rows)])
    records.rewrite(page, "table", [tables(of_kind, machine) for of_kind in kinds for machine in machines])
