"""The result of `validate` as tables, for the terminal and the report."""

import numpy as np
import xarray as xr

from photonqrc.wording import counted

Rows = list[list[object]]
CHANGES_SHOWN = 12


def verdict_rows(result: xr.Dataset) -> Rows:
    rows: Rows = [
        ["verdict", result.verdict],
        ["diagnosis", result.diagnosis],
        ["twin", f"{result.device}: {result.twin}"],
        ["shots", f"{int(result['shots']):,} of {counted(int(result['circuits']), 'circuit')}"],
        ["p-value", f"{_p(result['p_value'])} (fails below {result.false_alarms:g})"],
        ["mismatch", f"{float(result['mismatch']):.1%} in clicks and pairs, beyond shot noise"],
    ]
    if lost := result.attrs.get("shots_set_aside"):
        rows.insert(4, ["set aside", counted(lost, "impossible shot")])
    if stretches := result.sizes.get("silence"):
        rows.insert(
            2, ["silent", f"{counted(stretches, 'time')}; the tables judge any other shots"]
        )
    if (probes := float(result["probe_mismatch"])) >= 0:
        rows.append(["in the probes", f"{probes:.1%}" if probes else "nothing beyond shot noise"])
    if np.isfinite(slope := float(result["correlation"])):
        size = f"{slope:.3f} ± {float(result['correlation_stderr']):.3f} times the twin's"
        rows.append(["correlations", f"{size} (p-value {_p(result['correlation_p_value'])})"])
    if np.isfinite(explained := float(result["explained"])):
        rows.append(
            ["likely cause", f"{result.cause_kind}: explains {explained:.0%} of the misfit"]
        )
    return rows + [["limits", result.untested]] * bool(result.untested)


def change_rows(result: xr.Dataset) -> Rows:
    """The values that changed most clearly."""
    names = ("parameter", "twin_value", "present_value", "change_stderr")
    size = abs(result["present_value"] - result["twin_value"]) / result["change_stderr"]
    chosen = np.sort(np.argsort(-size.fillna(np.inf).values, kind="stable")[:CHANGES_SHOWN])
    rows: Rows = [["parameter", "twin", "in this run", "±"]]
    for name, before, now, error in zip(*(result[n].values[chosen] for n in names), strict=True):
        rows.append([name, before, now, f"{error:.2g}" if np.isfinite(error) else None])
    return rows


def count_rows(result: xr.Dataset) -> Rows:
    rows: Rows = [["events", "p-value", "strongest evidence", "in", "shots", "twin", "off by"]]
    names = ("family", "family_p_value", "event", "event_in", "observed", "expected")
    for family, p, event, where, seen, due in zip(*(result[n].values for n in names), strict=True):
        off = f"{seen / due - 1:+.1%}" if due >= 1 else None
        rows.append([family, _p(p), event, where, seen, f"{due:,.{int(due < 1000)}f}", off])
    return rows


def cumulant_rows(result: xr.Dataset) -> Rows:
    rows: Rows = [[f"cumulants of {result.cumulants_of}", "shots / twin", "±"]]
    columns = (result[name].values for name in ("order", "slope", "slope_stderr"))
    return rows + [[f"order {k}", slope, error] for k, slope, error in zip(*columns, strict=True)]


def rival_rows(result: xr.Dataset) -> Rows:
    rows: Rows = [["rival light", "ln(twin / rival)", "if twin", "if rival", "favoured"]]
    names = ("rival", "log_ratio", "log_ratio_if_twin", "log_ratio_if_rival")
    for rival, *logs in zip(*(result[name].values for name in names), strict=True):
        decided = abs(logs[0]) > -np.log(result.false_alarms)
        favoured = "neither" if not decided else "twin" if logs[0] > 0 else "rival"
        rows.append([rival, *(f"{round(log, 1) + 0:,.1f}" for log in logs), favoured])
    return rows


def evidence_tables(result: xr.Dataset) -> list[Rows]:
    """Each table that has rows, under its header."""
    tables = (rows(result) for rows in (change_rows, count_rows, cumulant_rows, rival_rows))
    return [table for table in tables if len(table) > 1]


def exclude_commands(result: xr.Dataset) -> list[str]:
    return [command for command in result["exclude_command"].values.tolist() if command]


def _p(value: xr.DataArray) -> str:
    return "< 1e-300" if value < 1e-300 else f"{float(value):.2g}"
