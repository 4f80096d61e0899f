"""On a skeleton that has just the lines that our edits look for."""

import os

import pytest

from tests.support.processes import unsr
from unsr_plugin import config as configs
from unsr_plugin.errors import UnsrError
from unsr_plugin.hosts import installer, patches


def snapshot(folder):
    return {
        path: (path.read_bytes(), path.stat().st_mode)
        for path in folder.rglob("*")
        if path.is_file()
    }


def edit(path, old, new):
    content = path.read_bytes()
    assert old in content
    path.write_bytes(content.replace(old, new))


@pytest.fixture(params=["\n", "\r\n"], ids=["unix", "windows"])
def checkout(tmp_path, request):
    def append(file, text):
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        with open(tmp_path / file, "ab") as stream:
            stream.write(text.replace("\n", request.param).encode("latin-1"))

    append("src/main.py", "# café")
    for file, text in configs.read_yaml(patches.FOLDER / "pymarl2.yaml")["recognise"].items():
        append(file, f"# {text}")
    for declared in patches.recognise(tmp_path).edits:
        anchor = declared.before or declared.after or declared.replace
        append(declared.file, f"\n    {anchor}" if anchor else "")
    append("src/config/algs/qmix.yaml", "name: qmix")
    append("src/config/envs/sc2.yaml", "env: sc2")
    append("results/sacred/1/run.json", "{}")
    (tmp_path / "src/main.py").chmod(0o755)
    return tmp_path


def install(checkout):
    return installer.plan_install(checkout).apply()


def uninstall(checkout):
    return installer.plan_uninstall(checkout).apply()


def test_a_second_install_changes_nothing_and_uninstall_restores_every_byte(checkout):
    before = snapshot(checkout)
    assert '+    REGISTRY["unsr_agent"]' in unsr("install", checkout, "--dry-run")
    assert snapshot(checkout) == before
    install(checkout)
    installed = snapshot(checkout)
    assert configs.read_yaml(checkout / "src/config/algs/unsr_plus.yaml") == configs.algorithm(
        "unsr_plus"
    )
    assert install(checkout) == "Nothing to change."
    assert snapshot(checkout) == installed != before
    uninstall(checkout)
    assert snapshot(checkout) == before


def test_the_users_own_edits_and_files_are_kept(checkout):
    algs, main = checkout / "src/config/algs", checkout / "src/main.py"
    (algs / "unsr_o.yaml").write_text("name: mine")
    (algs / "rnn_qmix.yaml").write_text("name: theirs")
    expected = main.read_bytes().replace(b"# caf", b"# my caf")
    assert "ours is unsr_rnn_qmix" in install(checkout)
    edit(main, b"# caf", b"# my caf")
    edit(algs / "unsr.yaml", b"lr: 0.001", b"lr: 0.5")
    (algs / "copy.yaml").write_bytes((algs / "unsr_h.yaml").read_bytes())
    assert "Kept src/config/algs/unsr.yaml" in install(checkout)
    uninstall(checkout)
    assert main.read_bytes() == expected
    assert configs.names(algs) == ["copy", "qmix", "rnn_qmix", "unsr", "unsr_o"]
    assert configs.read_yaml(algs / "unsr.yaml")["lr"] == 0.5
    assert (algs / "unsr_o.yaml").read_text() == "name: mine"


def test_a_changed_line_of_ours_is_never_overwritten(checkout):
    install(checkout)
    edit(checkout / "src/controllers/__init__.py", b"unsr.controller", b"my_controller")
    changed = snapshot(checkout)
    for action in (install, uninstall):
        with pytest.raises(UnsrError, match=r"controllers/__init__.py, line \d"):
            action(checkout)
    assert snapshot(checkout) == changed


def test_an_upgrade_replaces_what_an_older_version_did(checkout, monkeypatch):
    install(checkout)
    current = snapshot(checkout)
    uninstall(checkout)
    with monkeypatch.context() as older:
        edits = [patches.Edit("src/main.py", "", add="import old", replace="import yaml")]
        older.setattr(patches, "recognise", lambda _: patches.Host("PyMARL2", edits))
        older.setattr(configs, "names", lambda folder: ["unsr", "gone"] * (folder.name == "algs"))
        older.setattr(configs, "algorithm", lambda _: {"lr": 1})
        install(checkout)
    install(checkout)
    assert snapshot(checkout) == current


def test_a_fork_that_does_not_fit_is_told_the_line_to_add(checkout):
    file = checkout / "src/learners/__init__.py"
    edit(file, b"REGISTRY = {}", b"REGISTRY = dict()")
    before = snapshot(checkout)
    with pytest.raises(UnsrError, match=r"src/learners/__init__\.py") as raised:
        install(checkout)
    assert snapshot(checkout) == before
    with open(file, "a") as stream:
        stream.write("\n" + str(raised.value).partition("add:")[2])
    assert "Installed" in install(checkout)


def test_a_failed_write_leaves_nothing_behind(checkout, monkeypatch):
    before, calls, fsync = snapshot(checkout), [], os.fsync

    def fails_once(descriptor):
        calls.append(descriptor)
        if len(calls) == 15:
            raise OSError(28, "No space left on device")
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", fails_once)
    with pytest.raises(OSError, match="No space"):
        install(checkout)
    assert snapshot(checkout) == before


def test_a_folder_that_is_no_host_is_refused(tmp_path):
    assert "has no src/main.py" in unsr("install", tmp_path, status=1)
