"""From tags to shots, with the lasers, cables and faults of a real lab."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import photonqrc as qrc
from photonqrc.data.tags import arrays, pulses
from tests.tags.tagger import DELAYS, END, MARK, PERIOD, STOP, SYNC, clicks, record

FIRED = clicks(6_000)
TAGS = record(FIRED)
GIVEN = [f"{delay}ps" for delay in DELAYS]


def count(tags, **options):
    options = {"sync": SYNC, "channels": "1,2,3,4", "window": "2ns"} | options
    return qrc.shots_from_tags(tags.columns(), **options)


def check(tags, shots, **options):
    found = count(tags, **options)
    np.testing.assert_array_equal(found.shots, shots)
    return found


def refused(tags, message, **options):
    with pytest.raises(qrc.InputError, match=message):
        count(tags, **options)


def test_the_histograms_and_the_share_outside():
    found = check(TAGS, FIRED)
    assert not found.notes
    assert found.outside == pytest.approx(1 - FIRED.sum() / (TAGS.channel != SYNC).sum())
    for number, channel in enumerate(found.summary["channels"], 1):
        late = (TAGS.time[TAGS.channel == number] - channel["delay_ps"] + 5e4) % PERIOD - 5e4
        assert channel["histogram_period"] == np.histogram(late, 101, (-5e4, 5e4))[0].tolist()
        assert channel["histogram_near"] == np.histogram(late, 60, (-3e3, 3e3))[0].tolist()
    check(TAGS, FIRED, delays=found.delays)


def test_negative_channels_and_others_that_are_not_read():
    tags = record(FIRED, numbers=[-1, 1, -18, 1_001]).plus(7, [5, 6])
    found = check(tags, FIRED[:, ::-1], channels="1001,-18,1,-1")
    assert found.notes == ("Time tags: did not read the tags of channel 7 (2).",)


@pytest.mark.parametrize("divider", [1, 8])
def test_a_laser_that_drifts_over_many_periods(divider):
    fired = clicks(20_000)
    at = np.cumsum(PERIOD * (1 + np.linspace(0, 1e-3, len(fired))))
    tags = record(fired, pulse_times=at, divider=divider)
    check(tags, fired, divider=divider)
    refused(tags, "--period must be exact", sync=None, period="100.05ns")


@pytest.mark.parametrize("divider", [2, 16])
def test_a_sync_divider(divider):
    tags = record(FIRED[:-3], divider=divider).plus(1, [5_996 * PERIOD + 50_000])
    check(tags, FIRED[:-3], divider=divider)
    check(tags, FIRED[:-3], period="100ns")
    refused(tags, f"several peaks.*looks like --divider {divider}")
    refused(tags, "times the --period", period="90ns")


def test_missed_sync_tags_cost_their_pulses_and_the_one_before():
    missed = [1, 700, 701, 702, 3_000]
    tags = TAGS.where((TAGS.channel != SYNC) | ~np.isin(TAGS.time // PERIOD, missed))
    found = check(tags, np.delete(FIRED, [*missed, 0, 699, 2_999], axis=0))
    assert found.summary["pulses_left_out"]["without_sync"] == 8


def test_a_pause_takes_no_time_and_need_not_be_whole_periods():
    later = TAGS.time >= 1_000 * PERIOD
    paused = TAGS._replace(time=TAGS.time + later * (36 * 10**14 + 12_345))
    check(paused, np.delete(FIRED, 999, axis=0))


def test_a_sync_that_is_kept_only_after_detections():
    fired = clicks(200_000) * (np.random.default_rng(6).random((200_000, 1)) < 0.01)
    fired[[0, -3]], fired[-2:] = 1, 0
    at = np.cumsum(PERIOD * (1 + np.linspace(0, 1e-5, len(fired))))
    tags = record(fired, pulse_times=at)
    syncs = np.flatnonzero(tags.channel == SYNC)
    kept = tags.channel != SYNC
    kept[syncs[tags.channel[syncs - 1] != SYNC]] = kept[0] = True
    refused(tags.where(kept), "say --filtered-sync")
    check(tags.where(kept), fired[:-1], filtered_sync=True, period="100.1ns")
    refused(tags.where(kept), "not whole periods of 93ns", filtered_sync=True, period="93ns")


def test_a_sync_that_stops():
    found = check(TAGS.where((TAGS.channel != SYNC) | (TAGS.time < 4_000 * PERIOD)), FIRED[:4_000])
    assert found.summary["pulses_left_out"]["without_sync"] == pytest.approx(2_000, abs=2)


def test_stray_sync_tags_make_no_pulses():
    found = check(TAGS.plus(SYNC, [-30_000, 40 * PERIOD + 3_000, 900 * PERIOD + 60_000]), FIRED)
    assert found.notes == ("Time tags: 3 sync tags came out of step.",)


@pytest.mark.parametrize(
    "delays",
    [
        (30, 20_000, 45_000, 70_000),  # The first peak wraps around its sync.
        (97_000, 99_950, 100_040, 104_000),
        (3_000, 540_000, 55_000, 1_270_000),
    ],
)
def test_delays_around_and_beyond_the_period_are_found(delays):
    dark = np.zeros((15, 4), int)
    found = count(record(np.vstack([dark, FIRED, dark]), delays))
    np.testing.assert_array_equal(found.shots[15:6_015], FIRED)
    channels = found.summary["channels"]
    np.testing.assert_allclose([each["delay_ps"] for each in channels], delays, atol=20)
    assert all(each["confirmed"] for each in channels)


def test_single_photons_are_aligned_by_their_dip():
    fired = np.eye(2, dtype=int)[np.random.default_rng(1).integers(2, size=3_000)]
    found = count(record(fired, (5_000, 320_000)), channels="1,2")
    np.testing.assert_array_equal(found.shots, fired[: len(found.shots)])


def test_uncorrelated_channels_stay_in_their_period_and_say_so():
    fired = clicks(6_000, pairs=1)
    assert "no coincidences show" in check(record(fired), fired).notes[0]


def test_correlation_between_pulses_is_not_taken_for_a_delay():
    source = np.random.default_rng(2).random((20_000, 2)) < [0.04, 0.1]
    fired = np.column_stack([source.any(axis=1), source[:, 0] | np.roll(source[:, 1], 3)]) * 1
    refused(record(fired), "correlated both within a pulse and between", channels="1,2")


def test_given_delays_are_kept_but_checked():
    tags = record(FIRED[:, :2], (12_300, 247_100))
    found = count(tags, channels="1,2", delays=GIVEN[:2])
    np.testing.assert_array_equal(found.shots[2:, 1], FIRED[:-2, 1])
    assert "fit --delays 12.3ns,247.1ns" in found.notes[0]
    refused(
        TAGS,
        "channel 2 has no peak at its delay of 20ns, but one near 4",
        delays="12.3ns,20ns,30.9ns,81.7ns",
    )


def test_pulses_whose_photons_came_after_the_recording_are_missing():
    tags = record(FIRED, (3_000, 540_000, 55_000, 70_000))
    found = check(tags.where(tags.time < 5_000 * PERIOD), FIRED[:4_995])
    assert found.summary["pulses_left_out"]["at_the_ends"] == 5


def test_a_period_in_place_of_a_sync():
    options = {"sync": None, "period": "100ns"}
    near = record(FIRED, (12_300, 17_000, 9_000, 30_000)).without(SYNC)
    for start in (0, 88_000, 10**15 + 88_000):
        check(near._replace(time=near.time + start), FIRED, **options)
    padded = np.vstack([np.zeros((500, 4), int), FIRED, np.zeros((70, 4), int)])
    check(record(padded).without(SYNC), padded, pulses=len(padded), **options)
    check(TAGS.without(SYNC), FIRED[:100], pulses=100, **options)
    refused(near, "peak of channel . .* its window. A --period must", sync=None, period="100.002ns")
    refused(near.plus(1, [10**17]), "the limit is 1e", **options)


def test_a_delay_that_changes():
    moved = (TAGS.channel == 2) & (TAGS.time > 4_000 * PERIOD)
    tags = TAGS._replace(time=TAGS.time + 1_800 * moved).plus(0, [])
    refused(tags, r"channel 2 has (by pulse|several peaks)")


def test_a_window_that_cuts_off_its_peak_says_how_much():
    # A normal peak has 40% of its tags beyond 0.83 standard deviations.
    note = count(TAGS, window="200ps").notes[0]
    assert int(note.split("about ")[1][:2]) == pytest.approx(40, abs=5)


def test_repeats_in_a_window():
    photons = FIRED * np.random.default_rng(3).integers(1, 4, FIRED.shape)
    tags = record(photons)
    refused(tags, "channel 1 follow another.*--repeats count")
    check(tags, photons, repeats="count")
    check(tags, FIRED, repeats="once")
    fired = np.column_stack([photons[:, 0], FIRED[:, 1:].sum(axis=1)])
    check(tags, fired, repeats="count", channels="1,2+3+4")
    first = TAGS.time[TAGS.channel == 1][0]
    assert "1 tag followed another" in check(TAGS.plus(1, [first + 5]), FIRED).notes[0]


def test_repeats_that_stray_tags_explain_need_no_option():
    noise = np.random.default_rng(5).integers(0, 5_999 * PERIOD, 20_000)
    found = count(TAGS.plus(1, noise))
    assert found.summary["channels"][0]["repeats"] > 30
    hit = noise[abs(noise % PERIOD - found.summary["channels"][0]["delay_ps"]) <= 1_000] // PERIOD
    np.testing.assert_array_equal(found.shots[:, 0], FIRED[:, 0] | np.isin(np.arange(6_000), hit))
    assert not any("cuts off" in note for note in found.notes)


def test_overflows_at_the_edges_of_a_recording():
    check(TAGS.overflow(5_000 * PERIOD - 10, 10**12).without(END), FIRED[:5_000])
    tags = TAGS.without(SYNC).where(TAGS.without(SYNC).time > 10**6).plus(END, [10**6])
    check(tags, FIRED[10:], sync=None, period="100ns", pulses=6_000)


@pytest.mark.parametrize(
    ("marks", "options", "inputs"),
    [
        ([10, 2_000, 4_000], {}, [(10, 2_000), (2_000, 4_000), (4_000, 6_000)]),
        ([0, 3_000], {"settle": "5us"}, [(50, 3_000), (3_050, 6_000)]),
        ([2_000, 4_000], {"marker_at": "between"}, [(0, 2_000), (2_000, 4_000), (4_000, 6_000)]),
        ([2_000, 4_000], {"marker_at": "end"}, [(0, 2_000), (2_000, 4_000)]),
        ([5, 3_000, 5_990], {"marker_at": "around"}, [(5, 3_000), (3_000, 5_990)]),
    ],
)
def test_markers_between_inputs(marks, options, inputs):
    tags = TAGS.plus(MARK, np.array(marks) * PERIOD - 5_000)
    found = count(tags, marker=MARK, **options)
    assert found.counts.n_circuits == len(inputs)
    for number, span in enumerate(inputs):
        np.testing.assert_array_equal(found.counts.shots(number), FIRED[slice(*span)])
    assert found.summary["pulses_left_out"]["outside_inputs"] == 6_000 - len(found.shots)
    if "marker_at" in options:
        refused(tags, "Say which are inputs: --marker-at", marker=MARK)


def test_markers_that_start_and_end_inputs():
    tags = TAGS.plus(MARK, [100 * PERIOD, 900 * PERIOD]).plus(STOP, [300 * PERIOD, 950 * PERIOD])
    check(tags, FIRED[np.r_[100:300, 900:950]], marker=[MARK, STOP])
    refused(tags, "start and end inputs in turn", marker=[STOP, MARK])
    refused(TAGS, "no marker on channel 23", marker=MARK)
    lost = tags.columns() | {"event_type": 4 * (tags.channel == STOP)}
    with pytest.raises(qrc.InputError, match="a marker was lost"):
        qrc.shots_from_tags(lost, sync=SYNC, channels=1, window="2ns", marker=[MARK, STOP])


def test_a_dark_channel_needs_its_delay():
    noise = np.random.default_rng(4).integers(0, 6_000 * PERIOD, 3_000)
    refused(TAGS.without(3).plus(3, noise), "channel 3 has no peak. Its 3,000 tags")
    refused(TAGS.without(3), r"channel 3 has no tags.*channels 1 \(")
    check(TAGS.without(3), FIRED * [1, 1, 0, 1], delays=GIVEN)
    check(TAGS.without(1, 2, 3, 4), FIRED * 0, delays=GIVEN)


@pytest.mark.parametrize("at", [1, 500, 8_000])
def test_unsorted_times(at):
    order = np.arange(len(TAGS.time))
    order[[at, at + 1]] = at + 1, at
    refused(TAGS.where(order), f"not sorted, since tag {at + 2:,} is")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sync": None}, r"has no sync to identify its pulses.*9 \(6,000\)"),
        ({"sync": 5}, "no sync: channel 5 has no tags"),
        ({"sync": 4, "channels": "1,2"}, "do not come at even intervals"),
        ({"window": "101ns"}, "windows of 101ns overlap"),
        ({"window": 2}, "should be a time with its unit"),
        ({"window": "0ns"}, "greater than 0"),
        ({"window": None}, "needs --channels.*and --window"),
        ({"channels": "1,2+1"}, "channel 1 is named twice"),
        ({"channels": "1,9"}, "channel 9 is named twice"),
        ({"channels": "1,,2"}, "should be a channel's number"),
        ({"channels": "5,6", "delays": "1ns"}, "no tags on any of the --channels"),
        ({"delays": "1ns,2ns"}, "2 times for 4 channels"),
        ({"pulses": 5}, "combined with a sync"),
        ({"windo": "2ns"}, 'Did you mean "window"'),
    ],
)
def test_bad_settings(options, message):
    refused(TAGS, message, **options)


@settings(max_examples=60, derandomize=True, deadline=None, database=None, phases=[Phase.generate])
@given(
    delays=st.lists(st.integers(-3 * PERIOD, 9 * PERIOD), min_size=4, max_size=4),
    losses=st.lists(st.tuples(st.integers(25, 370), st.integers(1, 10**6)), max_size=3),
    divider=st.sampled_from([1, 3]),
    chunk=st.integers(5, 400),
    rows=st.integers(1, 500),
)
def test_any_delays_overflows_and_chunks_agree_with_a_plain_count(
    delays, losses, divider, chunk, rows
):
    fired = np.vstack([np.zeros((10, 4), int), FIRED[:400], np.zeros((20, 4), int)])
    tags, kept = record(fired, delays, divider=divider), np.ones(len(fired), bool)
    at = np.arange(len(fired)) * PERIOD
    spans = sorted({pulse // 25: (pulse * PERIOD + 777, size) for pulse, size in losses}.values())
    end = 0
    for begin, size in spans:
        if begin < end + 10 * PERIOD:
            continue
        tags, end = tags.overflow(begin, begin + size), begin + size
        syncs = at[::divider]
        lost = syncs[(syncs >= begin) & (syncs <= end)]
        kept &= ~np.isin(syncs.repeat(divider)[: len(at)], lost)
        for centre in (at + delay for delay in delays):
            kept &= (centre + 1_000 <= begin) | (centre - 1_000 >= end)
            if len(lost):
                since, until = lost[0] - divider * PERIOD, lost[-1] + divider * PERIOD
                kept &= (centre + 1_000 <= since) | (centre - 1_000 >= until)
    with (
        mock.patch.object(arrays, "CHUNK_TAGS", chunk),
        mock.patch.object(pulses, "block_rows", lambda modes: rows),
    ):
        found = count(tags, divider=divider, delays=[f"{delay}ps" for delay in delays])
    # The ends are dark, and some of their pulses have windows outside the recording.
    lit = np.flatnonzero(found.shots.any(axis=1)), np.flatnonzero(fired[kept].any(axis=1))
    ours, known = (
        s[k[0] : k[-1] + 1] for s, k in zip((found.shots, fired[kept]), lit, strict=True)
    )
    np.testing.assert_array_equal(ours, known)
    assert len(found.shots) + sum(found.summary["pulses_left_out"].values()) in range(427, 431)
