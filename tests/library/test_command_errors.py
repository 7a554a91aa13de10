"""Flag validation, and the error codes in the command line's JSON."""

import json
import os
import subprocess
import sys

import pytest
from typer.core import TyperGroup, TyperOption
from typer.main import get_command
from typer.testing import CliRunner

from error_codes import raises_code
from helpers import SAMPLES, run
from voxllr.cli.main import app

JOHN = SAMPLES / "john-1.ogg"


def iter_single_valued_flags(group, path=()):
    for name, command in group.commands.items():
        if isinstance(command, TyperGroup):
            yield from iter_single_valued_flags(command, (*path, name))
        for option in command.params:
            if isinstance(option, TyperOption) and not option.multiple:
                yield (*path, name), option


def test_every_single_valued_flag_of_every_command_is_refused_when_repeated():
    root = get_command(app)
    flags = list(iter_single_valued_flags(root))
    assert ("keys", "list") in {path for path, _ in flags}
    for path, option in flags:
        flag = option.opts[0]
        arguments = [flag, (option.secondary_opts or option.opts)[0]] if option.is_flag else [flag, "1", f"{flag}=2"]
        with raises_code("repeated_flag", count=2):
            root.main([*path, *arguments], standalone_mode=False)


def test_a_repeatable_flag_and_a_flag_name_as_a_value_are_accepted():
    with raises_code("too_few_recordings"):
        run("verify", JOHN, "--ignore", "a", "--ignore", "b", "--population", "--population")


def test_json_with_another_format_is_refused():
    with raises_code("conflicting_flags", flags=["--json", "--format"]):
        run("language", JOHN, "--json", "--format", "nist")


@pytest.mark.parametrize("json_flags", [["--json"], ["--format", "json"]])
def test_an_error_is_printed_as_json_when_json_is_requested(json_flags):
    result = CliRunner().invoke(app, ["language", str(JOHN), "--start", "1", "--start", "2", *json_flags])
    document = json.loads(result.stdout)
    assert result.exit_code == 1
    assert document["code"] == "repeated_flag"
    assert document["parameters"] == {"flag": "--start", "count": 2}


def test_standard_output_is_utf8_in_an_ascii_locale(tmp_path):
    (tmp_path / "john.ogg").write_bytes(JOHN.read_bytes())
    (tmp_path / "map").write_text("zoë john\n", "utf-8")
    (tmp_path / "trials").write_text("zoë john\n", "utf-8")
    command = [sys.executable, "-m", "voxllr", "score", "trials", "--audio", ".", "--enrollments", "map"]
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    output = subprocess.check_output(command, cwd=tmp_path, env=environment)
    assert output.decode().startswith("zoë john ")


@pytest.fixture
def empty_file(tmp_path):
    (path := tmp_path / "empty.wav").touch()
    return path


def test_a_failed_file_has_its_code_in_language_and_diarize(loaded, empty_file):
    [language] = json.loads(run("language", empty_file, "--json", status=1).stdout)["results"]
    diarization = json.loads(run("diarize", empty_file, status=1).stdout)
    for failure in (language, diarization):
        assert failure["status"] == "unreadable"
        assert failure["code"] == "empty_file"
        assert failure["parameters"] == {"file_name": str(empty_file)}


def test_a_failed_file_has_its_code_in_every_format_of_score(loaded, empty_file, tmp_path):
    (trials := tmp_path / "trials.txt").write_text("empty empty\n")
    arguments = "score", trials, "--audio", tmp_path
    document = json.loads(run(*arguments, "--format", "json", status=1).stdout)
    [trial] = document["trials"]
    assert trial["status"] == "unreadable"
    assert trial["code"] == "empty_file"
    assert trial["parameters"] == {"file_name": "empty.wav"}
    assert document["warning_codes"] == []
    with raises_code("empty_file", file_name="empty.wav", format="nist", failure_count=1):
        run(*arguments, "--format", "nist")


def test_a_language_result_has_the_code_of_each_warning(loaded):
    [result] = json.loads(run("language", JOHN, "--ignore", JOHN, "--json").stdout)["results"]
    assert result["warning_codes"] == ["all_speech_ignored", "party_ignored"]
    assert len(result["warnings"]) == 2
