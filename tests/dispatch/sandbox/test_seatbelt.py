"""The text of the macOS profile, which can be checked on any system."""

from pathlib import Path

from mini_ork.dispatch.sandbox.policy import SandboxPolicy
from mini_ork.dispatch.sandbox.seatbelt import profile
from mini_ork.dispatch.sandbox.toolchains import developer_tools
from mini_ork.dispatch.sandbox.views import View

POLICY = SandboxPolicy(
    read=frozenset({Path("/private/etc/hosts"), Path("/System/Library")}),
    write=frozenset({Path("/private/var/folders/x/work")}),
    views=(View(Path("/Users/me/shop"), frozenset({"app.py", 'a") (subpath "/', "line\nbreak"})),),
    listed=frozenset(),
    spellings=frozenset(),
    sockets=frozenset(),
    ports=(5432,),
    network=False,
    scratch=Path("/scratch"),
    env={},
    snapshot=None,
)


def test_it_denies_by_default_and_allows_what_programs_need():
    text = profile(POLICY)
    assert text.startswith("(version 1)\n(deny default)\n")
    for path in ("/etc/hosts", "/private/etc/hosts", "/var/folders/x/work", "/private/var/folders/x/work", "/dev/fd"):
        assert f'(subpath "{path}")' in text
    assert "(allow ipc-posix-sem*" in text
    assert '(remote tcp "localhost:5432")' in text
    assert all("/var/folders/x/work" in line for line in text.splitlines() if "file-write*" in line)


def test_names_are_looked_up_only_with_the_network():
    for word in ("mDNSResponder", "dnssd", "remote ip"):
        assert word not in profile(POLICY)
        assert word in profile(POLICY._replace(network=True))


def test_a_project_is_shown_file_by_file_and_names_stay_text():
    rules = [line for line in profile(POLICY).splitlines() if "/Users/me/shop" in line]
    assert rules == [
        '(allow file-read-data (require-all (subpath "/Users/me/shop") (vnode-type DIRECTORY)))',
        r'(allow file-read* file-map-executable (literal "/Users/me/shop/a\") (subpath \"/"))',
        '(allow file-read* file-map-executable (literal "/Users/me/shop/app.py"))',
    ]


def test_the_shims_get_the_selected_xcode(tmp_path):
    (developer := tmp_path / "Xcode-beta.app/Contents/Developer").mkdir(parents=True)
    (tmp_path / "link").symlink_to(developer)
    assert developer_tools(tmp_path / "link") == [developer.parent]
