"""`coralsim profile`, and the files that it writes."""

import json
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest

from coralsim import CoralsimError, CoralsimWarning
from coralsim.profile import Comparison, profile
from coralsim.profile.recording.tracks import MOST_SPANS
from tests.profile.bottlenecks import (
    BY_CAUSE,
    START_DMA,
    WAIT_DMA,
    known,
    loop,
    machine_with,
    multiply,
    profile_of,
    whole,
)
from tests.support import ROOT, run_cli

BODY = f"""
    call fetch
    .ifndef SHORT
    {multiply(1)}
    .endif
    vsetvli t0, zero, e8, m8, ta, ma; vadd.vv v8, v16, v24
    mpause
fetch: {START_DMA} {WAIT_DMA} ret
"""


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.s").write_text(whole(BODY))
    return "a.s"


def json_of(*arguments):
    return json.loads(run_cli(*arguments, "--json").stdout)


def test_json_agrees_with_run(source):
    options = (source, "--set", "dram.latency=7", "-D", "SHORT", "--check")
    plain, profiled = json_of("run", *options), json_of("profile", *options)
    assert plain.items() <= profiled.items()
    assert sum(profiled["cycles_by_cause"].values()) == profiled["cycles"]
    assert (profiled["bottleneck"], profiled["assumed_causes"]) == ("poll_dma", ["poll_dma"])


def keys_of(value, path=""):
    if isinstance(value, list):
        return set().union(*(keys_of(each, path) for each in value))
    if isinstance(value, dict) and (path == "/cycles_by_cause" or not path.endswith(("cycles_by_cause", "settings"))):
        return set().union(*(keys_of(each, f"{path}/{key}") for key, each in value.items()))
    return {path}


def test_json_still_has_every_key_of_version_1(source):
    sample = json.loads((ROOT / "tests" / "samples" / "profile-v1.json").read_text())
    assert sample["version"] == 1 and keys_of(sample) <= keys_of(json_of("profile", source, "--what-if"))


def test_the_report_leads_with_the_answer_and_marks_what_is_assumed(source):
    result = run_cli("profile", source, "--what-if", "--annotate", "--pipeline")
    lines = result.stdout.splitlines()
    assert result.exit_code == 0 and lines[0].startswith("a.s: ") and "cycles*" in lines[0]
    assert lines[1].split()[:4] == ["Bottleneck", "polling", "the", "DMA,"]
    for part in ("Findings", "What if", "Timeline", "MAC utilisation", "Roofline", "Address", "Pipeline, from"):
        assert part in result.stdout
    assert "* rests on the assumed timing of: DRAM, DMA, matrix engine" in result.stdout
    marked = [line for line in known("operand").text().splitlines() if "*" in line]
    assert len(marked) == 2 and "ridge" in marked[0] and marked[1].startswith("* rests on")


def test_the_timeline_shows_one_unit_after_the_other():
    rows = {line.split()[0]: line.split("|")[1] for line in profile_of(BODY).text().splitlines() if line.endswith("|")}
    assert list(rows) == ["core", "vector", "DMA", "matrix"]
    assert rows["DMA"].rindex("█") < rows["matrix"].index("█") < len(rows["vector"].rstrip())


def test_the_pipeline_view_has_the_cycles_of_the_dispatch_trace(source, tmp_path):
    view = run_cli("profile", source, "--cycles", "3:", "--pipeline", "--dispatch-trace", "trace").stdout
    rows = [line for line in view[view.index("Pipeline, from") :].splitlines() if "|" in line]
    trace = (tmp_path / "trace").read_text().splitlines()
    cycles = [int(cycle) for cycle, *pcs in map(str.split, trace) for _ in pcs if int(cycle) >= 3]
    assert [int(row.split()[0]) for row in rows] == cycles[:32]
    assert "m[2" in known("dram").pipeline()


@pytest.mark.parametrize(
    ("against", "plain", "name"),
    [
        (["dram.latency=5"], ["a.s", "--set", "dram.latency=5"], "a.s with dram.latency=5"),
        (["-DSHORT"], ["a.s", "-DSHORT"], "a.s -DSHORT"),
        (["b.s", "m.toml"], ["b.s", "--machine", "m.toml"], "b.s with dram.latency=90"),
    ],
)
def test_against(source, tmp_path, against, plain, name):
    (tmp_path / "b.s").write_text(whole(BY_CAUSE["dram"]))
    (tmp_path / "m.toml").write_text("dram.latency = 90")
    options = ["profile", source, *(word for each in against for word in ("--against", each))]
    both = json_of(*options)
    assert (
        both["against"]["cycles"] == json_of("run", *plain)["cycles"] == both["cycles"] + both["difference"]["cycles"]
    )
    assert f"B is {name}\n" in run_cli(*options).stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--cycles", "5"], "not FIRST:END"),
        (["--cycles", "a:b"], "not FIRST:END"),
        (["--cycles", "1:inf"], "not FIRST:END"),
        (["--cycles", "9:3"], "no cycles from 9 up to 3"),
        (["--function", "fetc"], "did you mean fetch"),
        (["--against", "coralnpu-highmen"], "did you mean coralnpu-highmem"),
        (["--against", "dram.latenc=3"], "did you mean dram.latency"),
        (["--against", "-D"], "not -DNAME"),
        (["--perfetto", "a.s"], "would replace the input"),
        (["--perfetto", "page.html"], "name another"),
        (["--perfetto", "-", "--json"], "standard output to itself"),
        (["--perfetto", "no/such/folder"], "cannot write"),
        (["--cycles", "1e6:"], "no cycle 1,000,000"),
    ],
)
def test_bad_input_is_refused_and_damages_nothing(source, tmp_path, options, message):
    (tmp_path / "page.html").write_text("before")
    result = run_cli("profile", source, "--html", "page.html", *options)
    assert result.exit_code == 2 and message in result.stderr
    assert (tmp_path / "page.html").read_text() == "before" and (tmp_path / "a.s").read_text() == whole(BODY)


def test_a_failed_run_still_has_its_report_and_runs_exit_status(source, tmp_path):
    (tmp_path / "bad.s").write_text("nop\nebreak\n")
    failed, cut = run_cli("profile", "bad.s"), run_cli("profile", source, "--max-cycles", "100")
    assert (failed.exit_code, cut.exit_code) == (1, 3)
    assert "ebreak" in failed.stderr and "ended in a fault" in failed.stdout and "cut off by the limit" in cut.stdout


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def test_the_page_is_offline_and_its_pictures_are_well_formed(source, tmp_path):
    assert run_cli("profile", source, "-q", "--html", "page.html", "--svg", "timeline.svg").stdout == ""
    assert "(assumed timing)" in "".join(ElementTree.parse(tmp_path / "timeline.svg").getroot().itertext())
    text = (tmp_path / "page.html").read_text(encoding="utf-8")
    page = Page(text)
    assert not page.tags & {"script", "link", "img"} and not page.attributes & {"src", "href"}
    pictures = [ElementTree.fromstring("<svg" + part.split("</svg>")[0] + "</svg>") for part in text.split("<svg")[1:]]
    assert len(pictures) == 4 and "csrr t0, DMA_STATUS" in page.text


def test_hostile_names_and_source_stay_text(tmp_path):
    markup = "</td></svg>\"'><img src=x onerror=a>"
    hostile = markup + "[red]{0}\x1b[2J"
    program = machine_with(BODY).program
    program = replace(
        program,
        name="<img src=x>",
        symbols=tuple(each._replace(name=hostile + each.name) for each in program.symbols),
        read_lines=lambda lines=program.lines: [
            each._replace(source=each.source._replace(file=hostile)) for each in lines
        ],
        sources={hostile: f"<script>alert(1)</script>{hostile}\n" * 200},
    )
    report = profile(program, function=hostile + "fetch", trace=True)
    both = Comparison(report, report)
    for page in map(Page, (report.html(), both.html())):
        assert not page.tags & {"script", "img"} and not page.attributes & {"onerror", "src"}
        assert markup in page.text and "<script>alert(1)</script>" in page.text
    assert "<img src=x>" in "".join(ElementTree.fromstring(both.svg()).itertext())
    for text in (report.text(), report.annotated(), report.pipeline(), both.text()):
        assert "\x1b" not in text and markup + "[red]{0}?[2J" in text
    report.write_perfetto(tmp_path / "trace.json")
    assert hostile + "fetch" in [each["name"] for each in slices_of(tmp_path / "trace.json")["core"]]


def slices_of(path):
    """By track, after checking what the trace event format asks: whole events whose slices nest."""
    events = json.loads(path.read_text())["traceEvents"]
    names = {each["tid"]: each["args"]["name"] for each in events if each["name"] == "thread_name"}
    tracks = {
        name: [each for each in events if each["ph"] == "X" and each["tid"] == tid] for tid, name in names.items()
    }
    for slices in tracks.values():
        open_until = []
        for each in slices:
            open_until = [end for end in open_until if end > each["ts"]] + [each["ts"] + each["dur"]]
            assert each["dur"] >= 0 and "pid" in each and open_until == sorted(open_until, reverse=True)
    return tracks


def test_the_perfetto_trace(source, tmp_path):
    report = json_of("profile", source, "--perfetto", "trace.json")
    tracks = slices_of(tmp_path / "trace.json")
    assert list(tracks) == ["core", "core waits", "vector unit", "DMA", "matrix engine"]
    chain, transfer = tracks["DMA"]
    assert chain["dur"] == report["dma_busy_cycles"] and transfer["name"] == "EXTMEM to DTCM"
    assert {"source": "0x20000000", "destination": "0x12000", "bytes": 4096}.items() <= transfer["args"].items()
    assert [(each["name"], each["dur"]) for each in tracks["matrix engine"]] == [("16x16x128", 128 + 64)]
    assert {each["name"]: each["dur"] for each in tracks["core"]} == {
        f["name"]: f["inclusive"] for f in report["functions"]
    }
    assert sum(each["dur"] for each in tracks["vector unit"]) == report["busy_cycles"]["vector"]


@pytest.mark.parametrize("options", [{"cycles": (100, 700)}, {"max_cycles": 300}])
def test_a_trace_is_cut_to_the_picked_cycles(tmp_path, options):
    report = profile_of(BODY, trace=True, **options)
    report.write_perfetto(tmp_path / "trace.json")
    tracks = slices_of(tmp_path / "trace.json")
    assert (tracks["core"][0]["dur"], tracks["DMA"][0]["dur"]) == (report.cycles, report.busy_cycles["dma"])


def test_a_trace_must_be_asked_for(tmp_path):
    with pytest.raises(CoralsimError, match="trace=True"):
        known("csr").write_perfetto(tmp_path / "trace.json")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_long_trace_is_bounded_and_says_so(tmp_path):
    report = profile_of(loop("call leaf", 2 * MOST_SPANS) + "mpause\nleaf: ret", trace=True)
    with pytest.warns(CoralsimWarning, match="the Perfetto trace ends at cycle"):
        report.write_perfetto(tmp_path / "trace.json")
    names = [each["name"] for each in slices_of(tmp_path / "trace.json")["core"]]
    assert names == ["_start"] + ["leaf"] * MOST_SPANS
