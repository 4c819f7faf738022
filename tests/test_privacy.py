"""Nothing secret, and no local folder, is in what is stored or shared."""

import base64
import hashlib
import hmac
import json
import random
import string
import sys
from dataclasses import asdict, replace

import pytest
from conftest import WORKLOADS, cli, night, rows_of
from hypothesis import given
from hypothesis import strategies as st

import perfkit
from perfkit.details import Details
from perfkit.errors import Interrupted, PerfkitError
from perfkit.measuring import confirming, session
from perfkit.measuring.cache import cache_folder
from perfkit.measuring.hidden_values import recall_env, recorded_env, with_values, without_values
from perfkit.measuring.journal import Journal
from perfkit.measuring.matrix import expand
from perfkit.measuring.plan import Plan, Side
from perfkit.privacy import redact, without_folders
from perfkit.records import Run, table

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
READS_A_FILE = """
from pathlib import Path
def g():
    header, *others = Path(__file__).with_name("tokens").read_text().splitlines()
    print(*others, sep="\\n")
    raise OSError("401 for " + header)
"""
TELLS = """
import os
from pathlib import Path
def first():
    with Path(__file__).with_name("seen").open("a") as seen:
        print(os.environ.get("DB_PASS"), file=seen)
    return abs, (1,)
def second():
    return first()
"""


def made_up(length, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(length).choices(alphabet, k=length))


def encoded(**claims):
    return base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")


# What stands before each secret, and the secret.
SHAPES = {
    "header": ("Authorization: Bearer ", "hf_" + made_up(34, string.ascii_letters)),
    "hugging face": ("", "hf_" + made_up(35)[:34]),
    "github": ("", "ghp_" + made_up(36)),
    "github, fine-grained": ("", f"github_pat_{made_up(22)}_{made_up(59)}"),
    "aws id": ("", "AKIA" + made_up(16, string.ascii_uppercase)),
    "aws secret": ("aws_secret_access_key = ", made_up(40)),
    "slack": ("", f"xoxb-{made_up(12, string.digits)}-{made_up(13, string.digits)}-{made_up(24)}"),
    "openai": ("", f"sk-proj-{made_up(74)}T3Blb" + f"kFJ{made_up(74)[::-1]}"),
    "jwt": ("", f"{encoded(alg='HS256', typ='JWT')}.{encoded(sub='made up', iat=1234567890)}.{made_up(43)}"),
    "bearer": ("{'authorization': 'bearer ", made_up(14)),
    "basic": ("Authorization: Basic ", made_up(28)),
}


def files_with(words, *folders):
    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    return [(path, word) for path in files for word in words if word.encode() in path.read_bytes()]


def seen(file):
    """The values that the workload has had since this was last asked."""
    values = set(file.read_text().split())
    file.unlink()
    return values


@pytest.mark.measures
def test_a_shared_report_holds_no_secret(store, write, monkeypatch):
    monkeypatch.setenv("INHERITED", "inherited-secret")
    env = {"GITHUB_PAT": TOKEN, "DB_PASS": "abc12", "DEPLOY": KEY, "PROXY": "https://me:url-secret@example.org"}
    write("tokens", "\n".join(before + secret for before, secret in SHAPES.values()))
    file = write("leak.py", LEAKY + READS_A_FILE)
    result = perfkit.ab(f"{file}:f", f"{file}:g", target_env=env | {"OMP_WAIT_POLICY": "passive"}, **ONCE)
    folder = perfkit.report(result).path.parent
    shared = "".join(path.read_text() for path in [*folder.iterdir(), *store.rglob("run.json")])
    shared += result.target.samples.to_csv() + perfkit.write(result, "json")
    assert all(word in shared for word in ("OSError", "GITHUB_PAT", "passive", "Authorization: Bearer <hidden>"))
    assert [name for name, (_, secret) in SHAPES.items() if secret[-12:] in shared] == []
    assert files_with([TOKEN, "abc12", "url-secret", "MIIEv"], cache_folder(), store, folder) == []
    assert [word for word in ("-secret", "Qz7Qz7", "abc12", "MIIEv", "c2Vjb25k") if word in shared] == []
    assert str(store.parent) not in (folder / "issue.md").read_text() + (folder / "report.html").read_text()


@pytest.mark.parametrize("shape", SHAPES)
def test_a_known_shape_is_hidden_though_no_variable_holds_it(shape):
    before, secret = SHAPES[shape]
    assert redact(f"é \udcff failed: {before}{secret} (401)") == f"é \udcff failed: {before}<hidden> (401)"


def test_commits_kernels_and_prose_are_not_taken_for_secrets():
    text = f"at {hashlib.sha1(b'').hexdigest()} in cpp_fused__native_batch_norm_relu_12: Bearer authentication failed"
    assert redact(text) == text


def test_a_token_in_an_imported_error_is_not_stored(store, write):
    before, secret = SHAPES["header"]
    file = write("new.csv", f"model,latency_ms,status,reason\na,1,ok,\nb,,failed,{before}{secret}\n")
    assert cli("import", file, "--name", "theirs").returncode == 0
    assert f"{before}<hidden>" in set(perfkit.load("theirs").samples.reason)


def test_code_with_a_token_in_it_is_refused_before_it_is_stored(store):
    with pytest.raises(PerfkitError, match="looks like a token"):
        perfkit.run(stmt="len(token)", setup=f"token = {SHAPES['github'][1]!r}", **ONCE)
    assert files_with([SHAPES["github"][1]], store, cache_folder()) == []


@pytest.mark.parametrize("verb", ["run", "ab", "bisect", "explain", "shrink"])
@pytest.mark.parametrize("flag", ["--stmt", "--setup", "--note"])
def test_every_command_refuses_a_token(store, verb, flag):
    arguments = {"--stmt": "pass", flag: f"token = {SHAPES['github'][1]!r}"}
    if verb != "run":
        arguments |= {"--repo": "."} if verb == "bisect" else {"--target-env": "N=1"}
    done = cli(verb, *(f"{name}={value}" for name, value in arguments.items()), "--dry-run")
    assert done.returncode == 2 and "looks like a token" in done.stderr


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
    assert files_with(["a-credential"], cache_folder()) == []
    assert (cache_folder() / "hash-key").stat().st_mode & 0o077 == 0


def test_an_exported_value_is_taken_only_if_it_is_known_to_be_the_same(monkeypatch, tmp_path):
    stored = recorded_env({"PIN": "4821"})
    monkeypatch.setenv("PIN", "4821")
    assert recall_env(stored, "old", "--env") == {"PIN": "4821"}
    for name, value in (("PIN", "4822"), ("PERFKIT_CACHE", str(tmp_path))):
        with monkeypatch.context() as patch, pytest.raises(PerfkitError, match="--env PIN="):
            patch.setenv(name, value)
            recall_env(stored, "old", "--env")


def test_a_credential_stored_with_no_hash_is_inherited(monkeypatch):
    monkeypatch.delenv("HF_TOKEN", raising=False)
    with pytest.raises(PerfkitError, match="--env HF_TOKEN="):
        recall_env({"HF_TOKEN": "<hidden>"}, "old", "--env")
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    assert recall_env({"HF_TOKEN": "<hidden>"}, "old", "--env") == {"HF_TOKEN": TOKEN}


def test_a_run_goes_on_with_a_rotated_credential_but_no_other_new_value():
    env = {"HF_TOKEN": "expired", "MODE": "fancy"}
    begun = without_values(Plan((), (Side(env=env),)))
    rotated = env | {"HF_TOKEN": TOKEN}
    assert with_values(begun, [Side(env=rotated)], "cut").sides[0].env == rotated
    with pytest.raises(PerfkitError, match="another value of MODE"):
        with_values(begun, [Side(env=env | {"MODE": "plain"})], "cut")


def measured_with(name, seconds, **env):
    (recipe,) = expand(["micro/mlp"], {"threads": "single", "backends": "eager"}, None)
    row = recipe.case._asdict() | {"backend": "eager", "metric": "latency", "value": seconds}
    details = {"executable": sys.executable, "recipes": [asdict(recipe)], "side": {"env": recorded_env(env)}}
    return Run(table([row]), name=name, origin="measured", details=Details(json.loads(json.dumps(details))))


def test_a_value_that_cannot_be_checked_clears_no_row(store, monkeypatch, tmp_path):
    def caveats(old):
        result = perfkit.compare(old, measured_with("new", 9.0, MODE="fancy"))
        plan = confirming.plan_again(result, result.frame, envs=({"MODE": "fancy"},) * 2)
        return [why for _, why in plan.details["confirms"]["caveats"]]

    assert caveats(measured_with("old", 1.0, MODE="fancy")) == []
    old = measured_with("old", 1.0, MODE="plain")
    monkeypatch.setenv("PERFKIT_CACHE", str(tmp_path / "another runner"))
    (why,) = caveats(old)
    assert "old may have had another value of MODE" in why


def test_only_a_replay_keeps_an_exported_value_from_the_other_side(store, monkeypatch):
    def stop(plan, *_):
        plans.append(plan)
        raise KeyboardInterrupt

    plans = []
    monkeypatch.setenv("MODE", "fancy")
    monkeypatch.setattr(session, "measure", stop)
    with pytest.raises(Interrupted):
        perfkit.ab(stmt="pass", target_env={"MODE": "fancy"}, quiet=True)
    with pytest.raises(Interrupted):
        perfkit.confirm(measured_with("old", 1.0), measured_with("new", 9.0, MODE="fancy"))
    plans.append(with_values(without_values(plans[0]), [], "cut"))
    assert ["MODE" in plan.sides[0].unset for plan in plans] == [False, True, True]


def test_the_values_that_a_release_cached_are_deleted_and_its_hashes_still_match(monkeypatch, tmp_path):
    monkeypatch.setenv("PERFKIT_CACHE", str(tmp_path))
    key = b"k" * 32
    name = f"{hashlib.sha256(key).hexdigest()[:6]}.{hmac.new(key, b'abc12', 'sha256').hexdigest()[:16]}"
    (tmp_path / "hidden-values").mkdir()
    (tmp_path / "hidden-values" / "key").write_bytes(key)
    (tmp_path / "hidden-values" / name).write_text("abc12")
    perfkit.cache()
    assert [path.name for path in tmp_path.iterdir()] == ["hash-key"]
    monkeypatch.setenv("DB_PASS", "abc12")
    assert recall_env({"DB_PASS": f"<hidden {name}>"}, "old", "--env") == {"DB_PASS": "abc12"}


@pytest.mark.measures
@pytest.mark.slow
def test_confirm_measures_with_a_hidden_value_or_asks_for_it(store, monkeypatch):
    for name, repeats in (("old", "0001"), ("new", "0005")):
        perfkit.run(f"{WORKLOADS}:scaled", name=name, env={"REPEATS": repeats}, **ONCE)
    assert "REPEATS <hidden> → <hidden>" in dict(perfkit.compare("old", "new").warnings)["environment_changed"]
    refused = cli("confirm", "old", "new")
    assert refused.returncode == 2 and "--baseline-env REPEATS=" in refused.stderr
    monkeypatch.setenv("REPEATS", "0001")
    assert "--target-env REPEATS=" in cli("confirm", "old", "new").stderr
    result = perfkit.confirm("old", "new", target_env={"REPEATS": "0005"}, threshold="50%", quiet=True)
    row = rows_of(result)["scaled", "eager", "latency"]
    assert row.evidence == "paired" and row.change > 1
    other = perfkit.confirm("old", "new", target_env={"REPEATS": "0001"}, threshold="50%", quiet=True)
    assert "another value of REPEATS" in perfkit.write(other, "markdown")


@pytest.mark.measures
def test_an_unfinished_run_holds_no_value_and_goes_on_only_with_the_same_one(store, write, tmp_path, monkeypatch):
    file = write("tells.py", TELLS)
    workloads = f"{file}:first", f"{file}:second"
    add = Journal.add

    def add_and_stop(journal, entry):
        add(journal, entry)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(Journal, "add", add_and_stop)
        perfkit.ab(*workloads, target_env={"DB_PASS": "abc12"}, name="cut", **ONCE)
    assert list(store.rglob("plan.json")) and files_with(["abc12"], store, cache_folder()) == []
    assert seen(tmp_path / "seen") == {"None", "abc12"}
    with pytest.raises(PerfkitError, match="--target-env DB_PASS="):
        perfkit.ab(resume=True)
    with pytest.raises(PerfkitError, match="another value of DB_PASS"):
        perfkit.ab(*workloads, target_env={"DB_PASS": "abc13"}, name="cut", resume=True, **ONCE)
    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        patch.setattr(Journal, "add", lambda journal, entry: add_and_stop(journal, journal.entries[0]))
        perfkit.ab(resume=True, target_env={"DB_PASS": "abc12"}, quiet=True)
    assert seen(tmp_path / "seen") == {"None", "abc12"}
    monkeypatch.setenv("DB_PASS", "abc12")
    perfkit.ab(resume=True, quiet=True)
    assert seen(tmp_path / "seen") == {"None", "abc12"}  # the baseline does not inherit it
    with pytest.raises(PerfkitError, match="another value of DB_PASS"):
        perfkit.ab(extend="cut", target_env={"DB_PASS": "abc13"})


@pytest.mark.measures
def test_a_slurm_job_gets_its_values_though_no_file_holds_them(store, write, tmp_path, monkeypatch):
    """This sbatch runs the one job at once, and keeps a copy of the files that it was given."""
    pytest.importorskip("submitit")
    sbatch = f"""#!/bin/bash
        cp -r {store}/.jobs {tmp_path}/sent
        for file in {store}/.jobs/far/*.pkl; do cp "$file" {store}/.jobs/far/7_submitted.pkl; done
        SLURM_JOB_ID=7 SLURM_JOB_NODELIST=here PERFKIT_CACHE={tmp_path}/node bash "$1" >&2
        echo Submitted batch job 7
    """
    for name, script in {"sbatch": sbatch, "squeue": "#!/bin/sh", "srun": "#!/bin/sh"}.items():
        write(f"bin/{name}", script).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=":")
    sides = {"baseline_env": {"DB_PASS": "abc12"}, "target_env": {"DB_PASS": "abc13"}}
    perfkit.ab(f"{write('tells.py', TELLS)}:first", name="far", executor="slurm", **sides, **ONCE)
    assert seen(tmp_path / "seen") == {"abc12", "abc13"} and list((tmp_path / "sent").rglob("*.pkl"))
    assert files_with(["abc12", "abc13"], tmp_path / "sent", tmp_path / "node", store, cache_folder()) == []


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
