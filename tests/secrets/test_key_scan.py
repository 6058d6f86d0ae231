from mini_ork.secrets.redaction import Redactor, files_adding_keys, unpushed_commits_add_keys

KEY = "test-key-0123456789"


def test_a_key_is_found_wherever_a_change_adds_it(project, monkeypatch):
    def commit():
        project.git("add", "-A")
        project.git("commit", "-qm", "Work")

    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", KEY)
    root, redactor = project.path, Redactor(project.home)
    project.write("old.txt", KEY)
    commit()
    project.write("old.txt", f"{KEY}\nmore\n")
    commit()
    assert not unpushed_commits_add_keys(root, redactor, "HEAD", "HEAD~1") and unpushed_commits_add_keys(
        root, redactor, "HEAD"
    )
    (root / "binary").write_bytes(b"\0\xff" + KEY.encode())
    (root / "wide").write_bytes(KEY.encode("utf-16"))
    (root / "link").symlink_to(KEY)
    (root / KEY).touch()
    commit()
    assert files_adding_keys(root, redactor, "HEAD~2", "HEAD") == ["binary", "link", KEY, "wide"]
    merge = project.git("commit-tree", "HEAD^{tree}", "-p", "HEAD~1", "-p", "HEAD~2", "-m", "Merge")
    assert unpushed_commits_add_keys(root, redactor, merge, "HEAD~1")
