"""Nothing secret, and no local folder, is in what is stored or shared."""

import shutil
from dataclasses import replace

import pytest
from conftest import WORKLOADS, cli, night, rows_of
from hypothesis import given
from hypothesis import strategies as st

import perfkit
from perfkit.details import Details
from perfkit.measuring.cache import cache_folder
from perfkit.measuring.hidden_values import recall, recorded_env
from perfkit.privacy import redact, without_folders

TOKEN = "hf_" + "Qz7" * 11
KEY = "-----BEGIN KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcw\nc2Vjb25kLWxpbmU=\n-----END KEY-----"
ONCE = {"backends": "eager", "threads": "single", "processes": 1, "quiet": True}
LEAKY = """
import os
def f():
    if "DB_PASS" in os.environ:
        print("  " + os.environ["DEPLOY"].replace("\\n", "\\n  "), repr(os.environ["DEPLOY"]), os.environ["INHERITED"])
        print(os.environ["DB_PASS"], os.environ["GITHUB_PAT"][:20], os.environ["PROXY"])
        raise OSError("x" * 375 + os.environ["GITHUB_PAT"])
    return abs, (1,)
"""


@pytest.mark.measures
def test_a_shared_report_holds_no_secret(store, write, monkeypatch):
    monkeypatch.setenv("INHERITED", "inherited-secret")
    env = {"GITHUB_PAT": TOKEN, "DB_PASS": "abc12", "DEPLOY": KEY, "PROXY": "https://me:url-secret@example.org"}
    result = perfkit.ab(f"{write('leak.py', LEAKY)}:f", target_env=env | {"OMP_WAIT_POLICY": "passive"}, **ONCE)
    folder = perfkit.report(result).path.parent
    shared = "".join(path.read_text() for path in [*folder.iterdir(), *store.rglob("run.json")])
    shared += result.target.samples.to_csv() + perfkit.write(result, "json")
    assert all(word in shared for word in ("OSError", "GITHUB_PAT", "passive"))
    assert [word for word in ("-secret", "Qz7Qz7", "abc12", "MIIEv", "c2Vjb25k") if word in shared] == []
    assert str(store.parent) not in (folder / "issue.md").read_text() + (folder / "report.html").read_text()


@given(st.integers(0, len(TOKEN) - 12), st.integers(12, len(TOKEN)))
def test_a_piece_of_a_token_is_hidden_wherever_it_was_cut(start, length):
    assert redact(f"a {TOKEN[start : start + length]} b", {"X": TOKEN}) == "a <hidden> b"


def test_a_short_value_is_hidden_only_as_a_word_and_a_switch_not_at_all():
    assert redact("fast breakfast 1 true", {"MODE": "fast", "N": "1", "ON": "true"}) == "<hidden> breakfast 1 true"


def test_an_escaped_value_and_a_field_of_one_are_hidden():
    env = {"DB_PASS": "Zq9\\tr!xy", "DSN": "host=db user=me password=Hunter2Fake"}
    assert redact(f"{[env['DB_PASS']]} pw Hunter2Fake at db", env) == "['<hidden>'] pw <hidden> at db"


def test_only_what_is_known_to_be_harmless_is_stored(monkeypatch):
    monkeypatch.setenv("PERFKIT_SHOW_ENV", "MODE,OTHER")
    env = {"MODE": "fast", "SORT_KEYS": "0.05", "OMP_NUM_THREADS": "1024", "PIN": "4821", "HF_TOKEN": "a-credential"}
    stored = recorded_env(env)
    assert [name for name in env if stored[name] == env[name]] == ["MODE", "SORT_KEYS", "OMP_NUM_THREADS"]
    assert (recall(stored["PIN"]), recall(stored["HF_TOKEN"])) == ("4821", None)
    kept = cache_folder() / "hidden-values"
    assert kept.stat().st_mode & 0o077 == 0
    assert not any(b"a-credential" in path.read_bytes() for path in kept.iterdir())


@pytest.mark.measures
@pytest.mark.slow
def test_confirm_measures_with_a_hidden_value_or_asks_for_it(store):
    for name, repeats in (("old", "0001"), ("new", "0005")):
        perfkit.run(f"{WORKLOADS}:scaled", name=name, env={"REPEATS": repeats}, **ONCE)
    assert "REPEATS <hidden> → <hidden>" in dict(perfkit.compare("old", "new").warnings)["environment_changed"]
    shutil.move(cache_folder() / "hidden-values", store.parent / "elsewhere")
    refused = cli("confirm", "old", "new")
    assert refused.returncode == 2 and "--baseline-env REPEATS=" in refused.stderr
    shutil.move(store.parent / "elsewhere", cache_folder() / "hidden-values")
    row = rows_of(perfkit.confirm("old", "new", threshold="50%", quiet=True))["scaled", "eager", "latency"]
    assert row.evidence == "paired" and row.change > 1


def test_a_run_stored_with_all_its_values_shows_none_of_them(store):
    def released(name, password):
        env = {"DB_PASS": password, "LD_PRELOAD": "/home/me/lib/libjemalloc.so"}
        run = night(name, a=(1, 1 if name == "old" else 2))
        return replace(run, settings=env, details=Details({"executable": "/home/me/bin/python", "side": {"env": env}}))

    result = perfkit.compare(released("old", "first-secret"), released("new", "second-secret"))
    text = "".join(perfkit.write(result, format) for format in ("markdown", "table", "inductor"))
    assert "DB_PASS" in text and "libjemalloc.so" in text
    assert "-secret" not in text + perfkit.write(result, "json") and "/home/me" not in text


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ('File "/home/me/work/bench.py", line 3', 'File "…/bench.py", line 3'),
        ("/opt/env/lib/python3.11/site-packages/torch/nn/x.py:4", "…/torch/nn/x.py:4"),
        ("PYTHONPATH=/a/b/src:/c/d g++ -I/usr/include/x ~/envs/old", "PYTHONPATH=…/src:…/d g++ -I…/x …/old"),
        ("https://example.org/a/b oss://ci/x/y torchbench/a/b 3 / 4 GB/s/core", None),
    ],
)
def test_folders_are_left_out_and_addresses_are_not(text, shown):
    assert without_folders(text) == (shown or text)
