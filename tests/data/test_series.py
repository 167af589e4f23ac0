"""Users' series: their times, their windows and their split."""

import numpy as np
import pandas as pd
import pytest

import photonqrc as qrc
from photonqrc.data.arrays import Rows
from photonqrc.data.examples import load_examples
from photonqrc.data.windows import targets_of_windows
from photonqrc.errors import InputError, LimitError
from photonqrc.spec.data import Data, Targets

STEPS = 60
U, V = np.random.default_rng(0).random((2, STEPS)).round(4)
DAYS = pd.date_range("2024-01-01", periods=STEPS, freq="D").as_unit("us")
HOURS = pd.date_range("2024-01-13", periods=STEPS, freq="h").as_unit("us")
MONTHS = pd.date_range("2020-01-01", periods=STEPS, freq="MS").as_unit("us")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def given(X, y=None, groups=None, earlier=None, **keys):
    data, rows = Data.parse(keys, "data"), Rows(X, y, groups)
    return load_examples(data, 0, rows=rows, earlier=earlier, new=earlier is not None)


def read(file, **keys):
    return load_examples(Data.parse({"file": file, "window": 3} | keys, "data"), 0)


def saved(table, **keys):
    pd.DataFrame(table).to_csv("s.csv", index=False)
    return read("s.csv", **keys)


@pytest.mark.parametrize("seed", range(8))
def test_windows_hold_their_steps_and_none_crosses_the_split(seed):
    window, horizon, signals = np.random.default_rng(seed).integers([1, 0, 1], [9, 5, 4]).tolist()
    step = np.arange(200.0)
    X = step[:, None] + 1_000 * np.arange(signals)
    examples = given(X, step**2, window=window, horizon=horizon, test=30)
    steps, train = examples.inputs[:, ::signals].astype(int), examples.is_train
    target_step = np.sqrt(examples.targets.values[:, 0])
    assert np.array_equal(examples.inputs, X[steps].reshape(len(steps), -1))
    assert (np.diff(steps) == 1).all() and (target_step == steps[:, -1] + horizon).all()
    assert (steps[0, 0], target_step[-1], np.sum(~train)) == (0, 199, 30)
    assert target_step[train].max() + 1 == steps[~train].min()
    assert np.shares_memory(examples.rows(train), examples.series.values)
    assert np.array_equal(np.vstack(list(examples.batches())), examples.inputs)


def test_a_bare_series_is_forecast_from_itself_whatever_holds_it():
    np.save("u.npy", U)
    np.savetxt("u.txt", U)
    dated = pd.Series(U, DAYS, name="u")
    dated.to_csv("dated.csv")
    dated.to_excel("dated.xlsx")
    files = ["u.npy", "u.txt", "dated.csv", "dated.xlsx"]
    arrays = [U, U.tolist(), dated, dated.to_frame(), dated.reset_index(), dated.to_xarray()]
    named = saved({"u": U}, target="u", horizon=1)
    for examples in [*map(read, files), *(given(X, window=3) for X in arrays), named]:
        assert np.array_equal(examples.inputs[0], U[:3])
        assert np.array_equal(examples.targets.values[:, 0], U[examples.series.ends + 1])
    assert np.array_equal(read("dated.xlsx").series.times, DAYS)


def test_the_past_of_a_target_is_an_input_only_if_listed():
    table = {"u": U, "y": V}
    assert saved(table, target="y", horizon=1).series.signals == ("u",)
    both = saved(table, target="y", columns=["u", "y"], horizon=2, window=2)
    assert both.columns == ("u[t-1]", "y[t-1]", "u[t]", "y[t]")
    assert both.targets.values[0] == V[3]


def test_a_target_among_the_inputs_at_horizon_0_is_a_leak():
    for make in (
        lambda: saved({"u": U, "y": V}, target="y", columns=["u", "y"]),
        lambda: saved({"celsius": U, "fahrenheit": 32 + 1.8 * U}, target="fahrenheit"),
        lambda: given(U, U, window=3),
    ):
        with pytest.raises(InputError, match="is a leak"):
            make()


@pytest.mark.parametrize(
    ("times", "form"),
    [
        *((DAYS, f) for f in ("%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y", "%Y%m%d", "%a, %B %d, %Y")),
        *((HOURS, f) for f in ("%Y-%m-%dT%H:%M:%SZ", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p")),
        *((MONTHS, f) for f in ("%Y-%m", "%b %Y", "%d %b %Y", "%Y%m", "%YM%m")),
        *((HOURS, f) for f in ("%Y%m%d%H", "%Y%m%d%H%M")),
        (pd.date_range("2024-01-01", periods=STEPS, freq="W-MON"), "%G-W%V"),
    ],
)
def test_dates_are_read_as_people_write_them(times, form):
    series = saved({"u": U, "date": times.strftime(form)}).series
    assert series.signals == ("u",) and np.array_equal(series.times, times)


def test_quarters_are_no_months_and_neither_are_half_years():
    quarters = pd.period_range("2000Q1", periods=STEPS, freq="Q")
    for form in ("%YQ%q", "%Y-Q%q", "Q%q %Y"):
        times = saved({"period": quarters.strftime(form), "u": U}).series.times
        assert np.array_equal(times, quarters.to_timestamp())
    with pytest.raises(InputError, match='"1990-H1" is not a date'):
        saved({"date": [f"{1990 + k // 2}-H{1 + k % 2}" for k in range(STEPS)], "u": U})


@pytest.mark.parametrize(
    ("times", "fields"),
    [
        (MONTHS, "year month"),
        (DAYS, "day month year"),
        (HOURS, "year month day hour"),
        (HOURS, "date hour"),
    ],
)
def test_a_time_may_be_spread_over_columns(times, fields):
    table = {field.title(): getattr(times, field) for field in fields.split()} | {"u": U}
    for examples in (saved(table), given(pd.DataFrame(table), window=3)):
        assert examples.series.signals == ("u",) and np.array_equal(examples.series.times, times)


@pytest.mark.parametrize("by", ["site", "year"])
def test_the_years_of_several_series_are_their_time(by):
    table = pd.DataFrame({"site": np.arange(STEPS) // 20, "year": 1990 + np.arange(STEPS) % 20})
    table = table.assign(u=U).sort_values(by, kind="stable")
    for examples in (saved(table, group="site"), given(table, groups="site", window=3)):
        assert examples.series.signals == ("u",)


def test_zones_and_a_separate_time_of_day_are_understood():
    utc = pd.date_range("2024-03-30", periods=STEPS, freq="h", tz="UTC")
    local = utc.tz_convert("Europe/Berlin")
    for examples in (saved({"when": local, "u": U}), given(pd.Series(U, local), window=3)):
        assert np.array_equal(examples.series.times, utc.tz_localize(None))
    apart = saved({"Time": HOURS.strftime("%H:%M"), "Date": HOURS.strftime("%d.%m.%Y"), "u": U})
    assert np.array_equal(apart.series.times, HOURS)


def test_an_ambiguous_date_is_never_guessed_and_the_message_gives_both_formats():
    table = {"date": MONTHS.strftime("%d/%m/%Y %H:%M"), "u": U}
    both = r'row 3.*"%d/%m/%Y %H:%M" for 01 February 2020 or .*"%m/%d/%Y %H:%M" for 02 January'
    with pytest.raises(InputError, match=both):
        saved(table)
    assert np.array_equal(saved(table, time_format="%d/%m/%Y %H:%M").series.times, MONTHS)
    with pytest.raises(InputError, match="ambiguous"):
        saved({"date": DAYS.strftime("%d-%b-%y").str.replace("24", "12"), "u": U})


def test_a_temperature_named_t_is_a_signal_and_a_clock_named_t_is_not():
    assert saved({"T": V, "u": U}).series.signals == ("T", "u")
    assert saved({"t": np.arange(STEPS) / 3, "u": U}).series.signals == ("u",)
    assert saved({"index": np.arange(STEPS), "u": U}).series.times is None


@pytest.mark.parametrize("times", [DAYS, np.arange(STEPS) * 0.5], ids=["dates", "numbers"])
@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (np.r_[:20, 22:STEPS], "row 22, .* leaves a gap after"),
        (np.r_[:21, 20:STEPS], "row 23, .* repeats"),
        (np.r_[:20, 21, 20, 22:STEPS], "row 23, .* out of order"),
        (np.arange(STEPS)[::-1], "newest to the oldest"),
    ],
)
def test_faults_in_time_are_named(times, rows, message):
    with pytest.raises(InputError, match=message):
        saved({"time": times[rows], "u": U[rows]})
    with pytest.raises(InputError, match=message.rpartition(".* ")[2]):
        given(pd.Series(U, times).iloc[rows], window=3)
    assert saved({"time": times[rows], "u": U[rows]}, time=False).series.signals == ("u",)


def test_no_window_reaches_across_a_gap_that_is_skipped():
    step = np.r_[:20, 22:STEPS]
    series = pd.Series(step * 1.0, DAYS[step])
    skipped, ignored = (given(series, window=3, gaps=g, test=0) for g in ("skip", "ignore"))
    assert (np.diff(np.hstack([skipped.inputs, skipped.targets.values])) == 1).all()
    assert (len(skipped), len(ignored)) == (len(step) - 6, len(step) - 3)


def test_each_group_is_a_series_of_its_own():
    step, site = np.arange(STEPS).repeat(4), np.tile(np.arange(4), STEPS)
    table = {"date": DAYS[step], "site": site, "u": 1_000.0 * site + step}
    examples = saved(table, group="site")
    assert (np.diff(np.hstack([examples.inputs, examples.targets.values])) == 1).all()
    assert len(examples) == 4 * (STEPS - 3)
    assert np.array_equal(examples.is_train, examples.inputs[:, 0] < 3_000)
    later = targets_of_windows(examples.series, Targets(table["u"][:, None], ("u",)))
    assert np.array_equal(later.values, examples.targets.values)


def test_a_missing_value_is_never_passed_over(tmp_path):
    lines = [*map(str, U[:30]), "", *map(str, U[30:])]
    (tmp_path / "u.csv").write_text("\n".join(["u", *lines]))
    with pytest.raises(InputError, match=r"row 33.*a blank row may be a missing value"):
        read("u.csv")
    assert len(read("u.csv", gaps="skip", test=0)) == STEPS - 6
    with pytest.raises(InputError, match=r'row 2, column "u": the value is missing.*"skip"'):
        saved({"date": DAYS, "u": [np.nan, *U[1:]]})


@pytest.mark.parametrize("seed", range(6))
def test_skipped_values_leave_the_windows_that_a_pandas_shift_gives(seed):
    rng = np.random.default_rng(seed)
    window, horizon = rng.integers([1, 0], [5, 3]).tolist()
    table = pd.DataFrame(rng.random((200, 2)).round(6), columns=["u", "y"])
    table = table.mask(rng.random((200, 2)) < 0.05).assign(site=np.arange(200) % (1 + seed % 2))
    own = table.groupby("site")
    lags = [own["u"].shift(lag) for lag in range(window - 1, -horizon - 1, -1)]
    theirs = pd.concat([*lags, own["y"].shift(-horizon)], axis=1)
    theirs = theirs.loc[table.sort_values("site", kind="stable").index].dropna().to_numpy()
    keys = {"window": window, "horizon": horizon, "gaps": "skip", "test": 0, "target": "y"}
    table.to_csv("s.csv", index=False, na_rep=["", "NA", "nan"][seed % 3])
    for examples in (read("s.csv", group="site", **keys), given(table, group="site", **keys)):
        assert np.array_equal(examples.inputs, theirs[:, :window])
        assert np.array_equal(examples.targets.values, theirs[:, -1:])
    with pytest.raises(InputError, match="the value is missing"):
        given(table, group="site", **keys | {"gaps": None})


@pytest.mark.parametrize("series", [U, pd.Series(U, DAYS)], ids=["counted", "dated"])
def test_a_file_that_has_grown_gets_windows_only_for_what_is_new(series):
    earlier = given(series[:42], window=4, horizon=2)
    for rows in (42, 43, 50):
        new = given(series[:rows], earlier=earlier, continues=True)
        assert np.array_equal(new.inputs, [U[end - 3 : end + 1] for end in range(40, rows)])
        known = [*U[42:rows], np.nan, np.nan]
        assert np.array_equal(new.targets.values[:, 0], known, equal_nan=True)


def test_a_dry_spell_that_recurs_is_not_taken_for_the_earlier_rows():
    rain = np.r_[U, np.zeros(200)]
    earlier = given(rain[100:110], earlier=given(rain[:100], window=4), continues=True)
    for rows in (rain[110:180], rain[:180]):
        times = given(rows, earlier=earlier, continues=True).series.target_times
        assert np.array_equal(times, np.arange(110, 181))


def test_rows_that_overlap_are_not_appended_to_the_earlier_series():
    earlier = given(pd.Series(U, DAYS)[:42], window=4)
    new = given(pd.Series(U, DAYS)[40:45], earlier=earlier, continues=True)
    assert np.array_equal(new.inputs, [U[end - 3 : end + 1] for end in range(41, 45)])
    with pytest.raises(InputError, match="begin before the earlier run ends"):
        given(pd.Series(V, DAYS)[40:], earlier=earlier, continues=True)


def test_a_chain_of_single_rows_keeps_its_working_days():
    series = pd.Series(U, pd.bdate_range("2024-01-01", periods=STEPS))
    last = given(series[:40], window=2, gaps="ignore")
    for row in range(40, 52):
        last = given(series[row : row + 1], earlier=last, gaps="ignore")
        assert np.array_equal(last.inputs, [U[row - 2 : row], U[row - 1 : row + 1]])
        assert np.array_equal(last.series.target_times, series.index[row : row + 2])


@pytest.mark.parametrize("times", [DAYS, MONTHS, pd.bdate_range("2024-01-04", periods=STEPS)])
def test_new_rows_continue_a_series_into_the_future(times):
    series = pd.Series(U, times)
    earlier = given(series[:42], window=4, horizon=2, gaps="ignore")
    new = given(series[42:45], earlier=earlier, gaps="ignore")
    assert np.array_equal(new.inputs, [U[end - 3 : end + 1] for end in range(40, 45)])
    assert np.array_equal(new.targets.values[:, 0], [*U[42:45], np.nan, np.nan], equal_nan=True)
    assert np.array_equal(new.series.target_times, times[42:47]) and not new.is_train.any()


def test_rows_continue_only_what_they_are_known_to_follow():
    dated, counted = given(pd.Series(U, DAYS)[:40], window=4), given(U[:40], window=4)
    assert given(pd.Series(U, DAYS)[41:], earlier=dated).inputs[0, 0] == U[41]
    assert given(pd.Series(V, DAYS)[38:], earlier=dated).inputs[0, 0] == V[38]
    assert given(pd.Series(U, DAYS)[38:], earlier=dated).inputs[0, 0] == U[34]
    assert given(U[40:], earlier=counted).inputs[0, 0] == U[40]
    told = given(U[40:], earlier=counted, continues=True)
    assert (told.inputs[0, 0], told.series.target_times[0]) == (U[36], 40)
    with pytest.raises(InputError, match="comes too soon"):
        given(pd.Series(U, HOURS), earlier=dated)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"window": 3, "split": "random"}, "would leak"),
        ({"window": 60}, "needs 61 steps, and the series has 60"),
        ({"window": 25}, "validation in time order needs"),
        ({"gaps": "skip"}, "is for a series"),
        ({"window": 3, "continues": True}, "needs an earlier series"),
    ],
)
def test_keys_that_cannot_work_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        given(U, **keys)


def test_too_many_windows_are_refused():
    with pytest.raises(LimitError, match="100,000,000 cells"):
        given(np.arange(200_000.0), window=1_000)


def test_a_refusal_counts_rows_over_all_batches(monkeypatch):
    monkeypatch.setattr("photonqrc.spec.data.BATCH_CELLS", 50)
    u = np.random.default_rng(0).random(100)
    u[[1, 99]] = 0, 1
    reservoir = qrc.Reservoir("sim5", encoding={"range": [0, 1]}, seed=1)
    reservoir.run(u, np.roll(u, 7), shots=1, window=5)
    u[[37, 80]] = 2, 3
    with pytest.raises(qrc.InputError, match=r"^Input 33 has 2.0 in column 4.*from 0 to 3\."):
        reservoir.run(u, np.roll(u, 7), shots=1, window=5)

    def encoding(X):
        return qrc.Circuits(np.where(X > 1, np.nan, X), unitary=np.eye(5))

    with pytest.raises(qrc.InputError, match=r"row 0 is input 30: squeezing\[3, 4\] is nan"):
        qrc.Reservoir("sim5", encoding=encoding).run(u, np.roll(u, 7), shots=1, window=5)
