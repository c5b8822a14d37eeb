import json
import re

import pytest

from coralsim import Config, CoralsimError
from coralsim.config import SETTINGS, load_config, parse_assignments
from tests.support import ROOT, run_cli


def test_the_presets_have_upstreams_memory_maps():
    external = [(0x20000000, 4 << 20), (0x80000000, 2 << 30)]
    assert [(r.start, r.size) for r in Config().regions] == [(0, 8192), (0x10000, 32768), *external]
    assert [(r.start, r.size) for r in Config("coralnpu-highmem").regions] == [
        (0, 1 << 20),
        (1 << 20, 1 << 20),
        *external,
    ]


@pytest.mark.parametrize("text", ["65536", "0x10000", "64K", "64KiB", "64 kb", "65_536", " 065536 "])
def test_a_size_can_be_spelled_in_many_ways(text):
    assert parse_assignments([f"DTCM.size = {text}"]) == {"dtcm.size": 65536}


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("dram.latancy=3", "did you mean dram.latency"),
        ("latency=3", "did you mean dram.latency"),
        ("dram.latency", "not KEY=VALUE"),
        ("dram.latency=", "an integer from 1"),
        ("dram.latency=0", "an integer from 1"),
        ("dram.latency=2.5", "an integer from 1"),
        ("dram.latency=true", "an integer from 1"),
        ("dram.latency=" + "9" * 5000, "an integer from 1"),
        ("dtcm.banks=3", "a power of two"),
        ("dtcm.size=1500", "a multiple of 1024"),
        ("dma.interrupt=2", "true or false"),
        ("itcm.size=1M", "set dtcm.base=0x100000"),
    ],
    ids=lambda text: text[:24],
)
def test_a_bad_setting_names_the_fix(assignment, message):
    with pytest.raises(CoralsimError, match=message):
        load_config(None, parse_assignments([assignment]))


@pytest.mark.parametrize("setting", SETTINGS.values(), ids=SETTINGS)
def test_each_setting_accepts_its_default_and_is_in_the_manual(setting):
    assert setting.validate(setting.format(setting.default)) == setting.default
    row = rf"\| `{re.escape(setting.key)}` \| {setting.format(setting.default)} \| {setting.source} \|"
    assert re.search(row, (ROOT / "docs" / "machine.md").read_text())


def test_the_sample_machine_file_of_version_1_opens():
    config = load_config(ROOT / "tests" / "samples" / "machine-v1.toml", {"dram.jitter": 3})
    assert config.preset == "coralnpu-highmem"
    assert config.changes == {"dtcm.size": 512 << 10, "dram.latency": 100, "dram.jitter": 3, "dma.interrupt": True}


@pytest.mark.parametrize(
    "content",
    [
        b"[dram]\nlatency = 7\n",
        b"\xef\xbb\xbfdram.latency = 7\r\n",
        b'"dram.latency" = "7"',
        b"[DRAM]\rLatency\xc2\xa0=7.0",
    ],
)
def test_a_machine_file_reads_as_people_save_it(tmp_path, content):
    (tmp_path / "m.toml").write_bytes(content)
    assert load_config(tmp_path / "m.toml").changes == {"dram.latency": 7}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"version = 2", "version 2.*upgrade"),
        (b"base = 'highmem'", "no preset"),
        (b"[dram\n", "not valid TOML.*line 1"),
        (b"[dram]\nlatency = [1]", "dram.latency cannot be"),
        (b"[dma]\nqueue = 1", "did you mean dma.queue_depth"),
        (b'"dram.latency" = 1\n[dram]\nlatency = 2', "set twice"),
        ("version = 1".encode("utf-16"), "UTF-8"),
        (b"#" * (2 << 20), "at most 1 MiB"),
    ],
    ids=lambda value: repr(value[:20]),
)
def test_a_bad_machine_file_is_named_with_the_cause(tmp_path, content, message):
    (tmp_path / "m.toml").write_bytes(content)
    with pytest.raises(CoralsimError, match=f"m.toml: .*{message}"):
        load_config(tmp_path / "m.toml")


def test_the_settings_command_writes_a_file_that_reads_back(tmp_path):
    (tmp_path / "m.toml").write_text(run_cli("settings", "--toml", "--set", "dma.interrupt=on").stdout)
    listed = json.loads(run_cli("settings", "--json", "--machine", tmp_path / "m.toml").stdout)
    assert listed["dma.interrupt"]["value"] is True
    assert len(run_cli("settings").stdout.splitlines()) == sum(map(Config().takes, SETTINGS))


def test_a_comment_in_another_encoding_does_no_harm(tmp_path):
    (tmp_path / "m.toml").write_bytes("# 延迟\n[dram]\nlatency = 7".encode("gbk"))
    assert load_config(tmp_path / "m.toml").changes == {"dram.latency": 7}
