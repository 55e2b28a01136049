"""Glucose exports and logs are read rightly, or refused with the cause."""

import io
import json
import re
import zipfile
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from pydantic import ValidationError

from glucose_files import (
    BREAKFAST,
    MEALS,
    MG,
    SECRETS,
    ZONE,
    assert_breakfast,
    carelink,
    dexcom,
    entries,
    epoch,
    libre,
    plain,
    read,
    reasons,
    trace,
    treatments,
)
from jitwin import JitwinError
from jitwin.data.glucose import files
from jitwin.data.glucose.person import FileSettings, files_in

GERMAN_DEXCOM = (
    dexcom()
    .replace("Timestamp (YYYY-MM-DD", "Zeitstempel (JJJJ-MM-TT")
    .replace("Event ", "Ereignis")
    .replace("Glucose Value (mg/dL)", "Glukosewert (mg/dl)")
    .replace("Carb", "Kohlenhydrat")
    .replace(",", ";")
)
GERMAN_LIBRE = (
    libre([(t, f"{v / MG:.2f}") for t, v in trace(step=15)], spelling="%d-%m-%Y %H:%M")
    .replace("Device Timestamp,Record Type,Historic", "Gerätezeitstempel,Typ,Verlauf")
    .replace("Carbohydrates", "Kohlenhydrate")
    .replace("mg/dL", "mmol/l")
)
OLD_LIBRE = "Zebulon\nID\tTime\tRecord Type\tHistoric Glucose (mg/dL)\n" + "".join(
    f"1\t{time:%Y/%m/%d %H:%M}\t0\t{value}\n" for time, value in trace()
)


def workbook(*sheets):
    """The least that makes an .xlsx file. Numbers are stored as numbers."""
    spec = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"
    tabs = links = ""
    with zipfile.ZipFile(content := io.BytesIO(), "w") as book:
        for n, text in enumerate(sheets, 1):
            cells = re.sub(r"([^,\n]+),?", r'<c t="inlineStr"><is><t>\1</t></is></c>', text)
            cells = re.sub(r' t="inlineStr"><is><t>([\d.]+)</t></is>', r"><v>\1</v>", cells)
            rows = "".join(f"<row>{row}</row>" for row in cells.splitlines())
            book.writestr(f"xl/{n}.xml", f"<worksheet><sheetData>{rows}</sheetData></worksheet>")
            tabs += f'<sheet name="Zebulon{n}" sheetId="{n}" r:id="r{n}"/>'
            links += f'<Relationship Id="r{n}" Type="{spec}/worksheet" Target="{n}.xml"/>'
        book.writestr(
            "xl/workbook.xml", f'<workbook xmlns:r="{spec}"><sheets>{tabs}</sheets></workbook>'
        )
        book.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        root = f'<Relationship Id="r" Type="{spec}/officeDocument" Target="xl/workbook.xml"/>'
        book.writestr("_rels/.rels", f"<Relationships>{root}</Relationships>")
    return content.getvalue()


def parquet():
    frame = pl.DataFrame(trace(), ["time", "glucose_mg_dl"], orient="row")
    frame.with_columns(pl.col("time").dt.replace_time_zone(ZONE)).write_parquet(out := io.BytesIO())
    return out.getvalue()


SAME_MORNING = {
    "Dexcom Clarity": [
        [dexcom()],
        [dexcom().replace("5T0", "5 0").replace("\n", "\r\n").encode("utf-8-sig")],
        [dexcom().replace(",Transmitter ID", "")],
        [re.sub(r"(?m)(^|(?<=,))([^,\n]*)(?=[,\n])", r'"\2"', dexcom())],
        [dexcom(trace() + trace()[20:30:9])],
        [GERMAN_DEXCOM],
        [dexcom(trace(hours=3)), dexcom(trace()[25:]), MEALS],
    ],
    "LibreView": [[libre(trace())], [OLD_LIBRE, MEALS]],
    "CareLink": [
        [carelink()],
        [carelink(";;Meal: 45,00grams")],
        [carelink().replace(",", ".").replace(";", ",")],
        [carelink().replace("Date;Time", "Datum;Zeit").replace("Sensor Gluc", "Sensorgluk")],
        [carelink().replace("BG Reading (mg/dL)", "Timestamp").replace("ISIG Value", "Raw-Type")],
    ],
    "Nightscout entries": [
        [entries(), treatments()],
        [entries({"type": "sgv", "sgv": 5, "date": epoch(BREAKFAST) + 1e5}), MEALS],
        [entries({"type": "sgv", "sgv": 114, "date": epoch(BREAKFAST) - 4e4}), MEALS],
        [re.sub(r'"date": [\d.]+, "dateS', '"dateS', entries()), MEALS],
        [re.sub(r'"dateString": "[^"]+"', '"dateString": "?"', entries()), MEALS],
        ["\n".join(map(json.dumps, json.loads(entries()))), MEALS],
    ],
    "glucose table": [
        [plain(), MEALS],
        [plain(spelling="%-m/%-d/%Y %-I:%M %p"), "Date;Time;Carbs (g)\n25.03.2024;8:00;45,0 g\n"],
        [plain(), "food,amount,grams,total_carb,time_begin\nRice,2,150,45,25 Mar 2024 8am\n"],
        [plain(), "date,time,carbs\n45376,1899-12-31 08:00:00,45\n"],
        [plain(), "created_at,carbs\n2024-03-25 08:00,45\n"],
        [plain().replace(")\n", "),carbs\n").replace(",114\n", ",114,45\n")],
        [workbook(plain(), "Kept by Zebulon\n", "time,carbs\n45376.333333333336,45\n")],
        [parquet(), MEALS],
    ],
}


@pytest.mark.parametrize(
    ("kind", "contents"), [(kind, c) for kind, cases in SAME_MORNING.items() for c in cases]
)
def test_every_layout_gives_the_same_meal(tmp_path, kind, contents):
    person = read(tmp_path, *contents, time_zone=ZONE)
    assert_breakfast(person)
    assert person.files[0].kind == kind
    assert (person.lowest, person.low_share, person.insulin_doses) == (90 / MG, 0, 0)
    assert not any(secret in repr(person) for secret in SECRETS)


def test_libre_every_15_minutes_in_any_language(tmp_path):
    assert_breakfast(read(tmp_path, libre()), baseline=111)
    commas = re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', GERMAN_LIBRE).encode("cp1252")
    assert_breakfast(read(tmp_path, commas), baseline=111, within=0.01)


@pytest.mark.parametrize(
    ("content", "peak", "lowest"),
    [
        (dexcom().replace(",120,", ",High,").replace(",91,", ",Low,"), 400, 40),
        (GERMAN_DEXCOM.replace(";120;", ";Hoch;").replace(";91;", ";Niedrig;"), 400, 40),
        (libre().replace(",0,120,", ",0,500,").replace(",0,93,", ",0,38,"), 500, 38),
    ],
)
def test_readings_beyond_the_range_are_kept_and_flagged(tmp_path, content, peak, lowest):
    person = read(tmp_path, content)
    assert person.meals.censored.tolist() == [True]
    assert (person.meals.rise[0, 6] + person.meals.baseline[0]) * MG == pytest.approx(peak)
    assert person.lowest * MG == pytest.approx(lowest)
    assert person.low_share == 1 / person.files[0].readings


@pytest.mark.parametrize(
    "contents",
    [
        [libre(extra="Libre,SN77XK,03-25-2024 08:20 AM,5,,,,,1\n")],
        [libre(extra="Libre,SN77XK,03-25-2024 06:20 AM,5,,,,,,,2\n")],
        [carelink().replace("Input (grams)", "Input (exchanges)")],
        [plain(), MEALS + "2024-03-25 09:30,\n"],
    ],
)
def test_unknown_grams_are_not_zero(tmp_path, contents):
    person = read(tmp_path, *contents)
    assert len(person.meals) == 0
    assert set(reasons(person)) == {"a food has unknown grams"}


@pytest.mark.parametrize(
    "contents",
    [
        [dexcom(extra="9,2024-03-25T08:00:00,Insulin,Fast-Acting,,,Phone,,4\n")] * 2,
        [libre(extra="Libre,SN77XK,03-25-2024 08:00 AM,4,,,1\n")],
        [carelink("45;4,5;")],
        [carelink(";;Insulin: 4")],
        [plain(), treatments({"eventType": "Temp Basal", "created_at": "2024-03-25T09:00Z"})],
        [plain(), "time,carbs,Insulin (U)\n2024-03-25 08:00,45,4\n2024-03-25 12:00,45,0\n"],
    ],
)
def test_insulin_is_seen_in_any_file(tmp_path, contents):
    assert read(tmp_path, *contents, time_zone=ZONE).insulin_doses == 1


def test_the_unit_is_never_guessed(tmp_path):
    high = plain([(time, 22) for time, _ in trace()]).replace(" (mg/dL)", "")
    assert read(tmp_path, high, unit="MMOL/l").lowest == 22
    assert read(tmp_path, plain(), unit="mmol/L").lowest == 90 / MG
    with pytest.raises(JitwinError, match="Give --unit"):
        read(tmp_path, high)
    with pytest.raises(JitwinError, match="impossibly low in mg/dL"):
        read(tmp_path, high, unit="mg/dL")


def test_day_and_month_are_settled_by_evidence_or_asked_for(tmp_path):
    def first_meal(hours=8, made=datetime(2024, 5, 5), **settings):
        readings = trace(datetime(2024, 4, 3, 6), hours, 15)
        content = libre(readings, spelling="%d-%m-%Y %H:%M", made=made)
        return str(read(tmp_path, content, **settings).meals.start[0])[:10]

    assert first_meal(hours=24) == "2024-04-03"
    assert first_meal(made=datetime(2024, 4, 20)) == "2024-04-03"
    assert first_meal(dates="month_first") == "2024-03-04"
    with pytest.raises(JitwinError, match="Give --dates day_first or"):
        first_meal()
    with pytest.raises(JitwinError, match="do not fit --dates day_first"):
        read(tmp_path, libre(), dates="day_first")


def test_options_for_what_a_file_leaves_unsaid(tmp_path):
    person = read(tmp_path, plain(), "2024-03-25 08:00,Rice,45,300\n", columns="time,,carbs")
    assert_breakfast(person)
    assert "--columns" in person.notes[0]
    doubtful = "time;carbs\n2024-03-25 08:00;45,000\n"
    assert_breakfast(read(tmp_path, plain(), doubtful, decimal=","))
    for zone in ("Mars/Olympus", "localtime", "+02:00", ""):
        with pytest.raises(ValidationError, match="is not a time zone"):
            FileSettings(time_zone=zone)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("Zebulon,Quarmby,1961-07-19\nsteps,pulse\n", "is not a Dexcom"),
        ("time,food,amount\n2024-03-25 08:00,Zebulon,45\n", "is not a Dexcom"),
        ("start,end,food\n2024-03-25 08:00,08:20,Zebulon\n", "is not a Dexcom"),
        ("2024-03-25 08:00,Zebulon,45\n", "has no header.*--columns"),
        ("2024-03-25 07:00,45\n" * 4 + MEALS, "data above the header in row 5"),
        (MEALS + "Zebulon Quarmby,3\n", "row 3: column 'time' holds no time of day"),
        (MEALS + "Zebulon 09:00,3\n", "row 3: the date is missing"),
        (MEALS + "1961-07-19 09:00,3\n", "row 3: the year"),
        (MEALS + "2024-03-25 09:00,Zebulon\n", "row 3: column 'carbs' should hold numbers"),
        (MEALS + "2024-03-25 09:00,yes\n", "row 3: column 'carbs' should hold numbers"),
        (MEALS + "2024-03-25 09:00,-4\n", "row 3: column 'carbs' should be from 0"),
        (MEALS + "2024-03-25 09:00,4,5\n", "row 3 has more cells"),
        (MEALS + "2024-03-25 09:00,4,Zebulon,Quarmby\n", "row 3 has more cells"),
        (MEALS + '2024-03-25 09:00,"Zebulon\n', "quotation mark"),
        ("time,carbs\n2024-04-03 08:00,45\n13/03/2024 08:00,45\n", "row 2: .* like the others"),
        ("time;carbs\n2024-03-25 08:00;1,000\n", "row 2: .*Give --decimal"),
        ("date,carbs\n2024-03-25 00:00,45\n2024-03-26 00:00,45\n", "no times of day"),
        ("time,carbs (servings)\n2024-03-25 08:00,3\n", "Servings and exchanges are not grams"),
        ("time,carbs,carbohydrate\n2024-03-25 08:00,3,4\n", "columns 2 and 3 mean the same"),
        ("time,carbs,patient\n2024-03-25 08:00,3,Zebulon\n2024-03-25 09:00,3,Q\n", "several peop"),
        ("time,carbs\n2024-03-15 08:00,45\n", "do not overlap the readings.* 10 days before"),
        ("start,duration\n2024-03-25 08:15,900\n", "row 2: .* does not say its unit"),
        ("start,duration\n2024-03-25 08:15,15:00\n", "row 2: .* does not say its unit"),
        ("start,duration\n2024-03-25 08:15,15:00:00\n", "row 2: .* at most 600 minutes"),
        ("start,end\n2024-03-25 08:15,08:05\n", "row 2: .* ends before it starts"),
        (plain().replace("mg/dL", "mmol/L"), "row 2: this glucose is impossible in mmol/L"),
        (dexcom().replace("EGV", "VGE"), "no row has the event type EGV"),
        (libre().replace(",0,120,", ",0,SN77XK,"), "should hold numbers"),
        (carelink().replace("Index;Date;Time;BG", "Index;Date;Time;X", 1), "header differs"),
        (entries(), "--time-zone"),
        (treatments()[:-30], "not valid JSON"),
        ("[" * 100_000, "nests more than 20"),
        (workbook(MEALS.replace("carbs", "Zebulon") * 2, MEALS), "sheet 1 is not a Dexcom"),
        (b"PK\x03\x04Zebulon", "cannot read"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_refusals_name_the_file_and_cause_but_not_the_person(tmp_path, content, message):
    with pytest.raises(JitwinError, match=rf"1\.csv.*{message}|{message}.*1\.csv") as error:
        read(tmp_path, plain(), content)
    assert not any(secret.lower() in str(error.value).lower() for secret in SECRETS)


def test_an_inch_mark_swallows_no_rows(tmp_path):
    log = 'time,food,carbs\n2024-03-25 08:00,6" sub,45\n2024-03-25 12:00,9" pizza,70\n'
    assert read(tmp_path, plain(), log).meals.grams[:, 0].tolist() == [45, 70]


def test_a_file_over_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 100)
    with pytest.raises(JitwinError, match="the limit is"):
        read(tmp_path, plain())


def test_a_person_needs_readings_but_may_have_no_meals(tmp_path):
    with pytest.raises(JitwinError, match=r"no glucose readings in 0\.csv"):
        read(tmp_path, MEALS)
    person = read(tmp_path, plain(trace(hours=0)), "time,carbs\n", "start,minutes\n")
    assert person.meals.rise.shape == (0, 19)
    assert "No file logs any food. Add a meal log." in person.notes


def test_which_files_are_a_persons(tmp_path):
    for name in ("b.CSV", "a.json", ".hidden.csv", "~$open.xlsx", "photo.png"):
        (tmp_path / name).touch()
    assert [path.name for path in files_in(tmp_path)] == ["a.json", "b.CSV"]


def test_a_second_sensor_is_not_interleaved(tmp_path):
    def second(bias):
        return plain([(t + timedelta(minutes=2), v + bias) for t, v in trace(step=15)])

    assert_breakfast(read(tmp_path, second(8), dexcom()))
    assert reasons(read(tmp_path, second(50), dexcom())) == ["two readings for one time disagree"]
    lines = (f"Libre,B,{t:%m-%d-%Y %I:%M %p},0,{v + 8}\n" for t, v in trace(hours=5, step=15))
    two_devices = read(tmp_path, libre(extra="".join(lines)))
    assert np.allclose(two_devices.meals.baseline * MG, [111])
