import pytest

from mini_ork.verify.diagnosis import remedy


@pytest.mark.parametrize(
    ("output", "grant"),
    [
        ("Error: connect ECONNREFUSED 127.0.0.1:6379", "ports: [6379]"),
        ("dial tcp [::1]:5432: connect: connection refused", "ports: [5432]"),
        ("dial tcp 127.0.0.1:5432: connect: permission denied", "ports: [5432]"),
        ('connection to server on socket "/run/pg/.s.PGSQL.5432" failed', 'sockets: ["/run/pg/.s.PGSQL.5432"]'),
        ("socket.gaierror: [Errno -3] Temporary failure in name resolution", "network: true"),
        ("OSError: [Errno 30] Read-only file system: '/srv/out/a.txt'", 'write: ["/srv/out"]'),
        ("PermissionError: [Errno 13] Permission denied: '/srv/data.csv'", 'read: ["/srv/data.csv"]'),
    ],
)
def test_the_grant_is_named(output, grant):
    assert f"sandbox: {{{grant}}}" in remedy(output)


@pytest.mark.parametrize(
    "output",
    [
        "AssertionError: 1 != 2",
        "Failed: DID NOT RAISE <class 'ConnectionRefusedError'>",
        "AssertionError: assert 'ok' == 'Permission denied'",
        "InsufficientPrivilege: permission denied for table users",
    ],
)
def test_an_ordinary_failure_needs_none(output):
    assert remedy(output) is None
