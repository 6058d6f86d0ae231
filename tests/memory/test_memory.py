import random
import shutil
import subprocess
import sys

import pytest

from mini_ork.errors import MiniOrkError
from mini_ork.memory.search import VectorSearch
from mini_ork.memory.semantic import EMBEDDED_AGAIN, LONGEST_TEXT, Memory, Origin, register_embedder_provider
from mini_ork.state.db import Store
from mini_ork.state.memories import list_entries, put_vectors

ORIGIN = Origin("run-1", "fixer", "small-model")
DATES = "parseDate drops the timezone offset of ISO timestamps"
THEME = "Add a dark theme to the settings page"


@pytest.fixture
def store(tmp_path):
    with Store(tmp_path / "state.db") as store:
        yield store


@pytest.fixture
def memory(store):
    return Memory(store)


@pytest.fixture
def use(monkeypatch):
    def use(embed, version=None):
        members = {"embed": staticmethod(embed), "version": version}
        register_embedder_provider("mine", type("Mine", (), members))
        monkeypatch.setenv("MO_EMBED_PROVIDER", "mine")

    return use


def fill(memory, texts, namespace="n"):
    return memory.remember_all(namespace, [(text, None) for text in texts], ORIGIN)


def texts(found):
    return [each.text for each in found]


def test_an_entry_comes_back_with_its_origin_and_data(memory):
    fill(memory, [THEME])
    id = memory.remember("n", DATES, ORIGIN, {"files": ["dates.py"]})
    (found,) = memory.recall("n", "Parsing dates loses timezones", 5)
    assert (found.id, found.text, found.origin, found.data) == (id, DATES, ORIGIN, {"files": ["dates.py"]})
    assert 0.5 < found.score < memory.recall("n", DATES, 1)[0].score == 1
    assert memory.recall("n", "Upgrade the postgres driver", 5) == []


def test_namespaces_are_apart(memory):
    fill(memory, [DATES] * 300, "busy")
    (id,) = fill(memory, [DATES], 'quiet" OR')
    assert [each.id for each in memory.recall('quiet" OR', DATES, 9)] == [id]
    assert memory.recall("empty", DATES, 9) == []


@pytest.mark.parametrize(
    ("text", "query"),
    [
        ("le café fermé", "CAFE"),
        ("修复日期解析器的时区", "时区"),
        ("Ошибка сборки", "ошибка"),
        ("authentication", "autentication"),
    ],
)
def test_accents_scripts_and_misspellings(memory, text, query):
    fill(memory, [text, THEME])
    assert texts(memory.recall("n", query, 5)) == [text]


def test_an_old_entry_is_found_by_common_words_together(memory, use):
    use(lambda texts: [[0.0] for _ in texts])
    fill(memory, ["cache lock", *["cache miss", "lock file"] * 300])
    assert texts(memory.recall("n", "lock cache", 1)) == ["cache lock"]


def test_any_text_is_a_safe_entry_and_query(memory):
    rng = random.Random(1)
    parts = [*"\"'*^:(){}+-_,. \0\ud800\u0301½🙂é", " AND ", " OR ", " NOT ", "NEAR(", "terms:", "word"]
    for _ in range(200):
        text = "".join(rng.choices(parts, k=rng.randrange(8)))
        id = memory.remember(text, f"{text} anchor", ORIGIN, {"raw": text})
        assert all(0 < each.score <= 1 for each in memory.recall(text, text, 3))
        assert id in [each.id for each in memory.recall(text, f"{text} anchor", 99)]


def test_vectors_stay_with_their_entries_across_blocks_and_forgetting(memory, use):
    def embed(texts):
        seeded = (random.Random(text.removeprefix("like")) for text in texts)
        return [[rng.gauss() for _ in range(48)] for rng in seeded]

    use(embed)
    ids = fill(memory, names := [str(number) for number in range(1500)])
    memory.forget_all(ids[::3])
    for number in range(0, 1500, 37):
        assert (texts(memory.recall("n", f"like{number}", 1)) == [names[number]]) == bool(number % 3)


@pytest.mark.parametrize("limit", [1, 3, 40])
def test_the_scan_finds_the_nearest(store, limit):
    rng = random.Random(limit)
    vectors = {id: rng.randbytes(16) for id in range(1, 2000)}
    put_vectors(store, "n", "random/16", vectors)
    distances = VectorSearch(store, "n", "random/16", vectors[7])
    assert distances.nearest(limit) == sorted(vectors, key=distances.similarity, reverse=True)[:limit]


def test_a_long_lived_process_survives_many_scans(store):
    put_vectors(store, "n", "tiny/2", {1: b"ab"})
    before = sys.getrefcount(None)
    assert all(VectorSearch(store, "n", "tiny/2", b"ba").nearest(1) == [1] for _ in range(1000))
    assert sys.getrefcount(None) > before - 500


def test_forgetting_leaves_no_trace_in_the_file(memory, store):
    id = memory.remember("n", "zzquagga", ORIGIN, {"note": "zzokapi"})
    for number in range(200):
        memory.remember("other", f"{THEME} {number}", ORIGIN)
    assert memory.forget(id) and not memory.forget(id)
    assert (
        memory.recall("n", "zzquagga", 5) == store.execute("SELECT 1 FROM memory_vectors WHERE namespace = 'n'") == []
    )
    store.close()
    assert b"quagga" not in (raw := store.path.read_bytes()) and b"okapi" not in raw


def test_a_secret_reaches_neither_the_index_nor_the_embedder(memory, store, use):
    seen = []
    use(lambda texts: seen.extend(texts) or [[1.0] for _ in texts])
    store.clean = lambda text: text.replace("sk-Hunter22", "[struck]")
    memory.remember("n", "key sk-Hunter22 refused", ORIGIN, {"key": "sk-Hunter22"})
    memory.recall("n", "sk-Hunter22", 1)
    store.close()
    assert seen == ["key [struck] refused", "[struck]"]
    assert b"hunter22" not in store.path.read_bytes().lower()


def test_after_a_change_of_embedder_words_still_find_and_vectors_catch_up(memory, store, use):
    fill(memory, [*(f"note {number}" for number in range(2 * EMBEDDED_AGAIN)), DATES])
    use(lambda texts: [[1, 0] if "zone" in text or "clock" in text else [0, 1] for text in texts])
    assert texts(memory.recall("n", "timezone", 1)) == [DATES]
    embedders = [each.embedder for each in list_entries(store, "n", 999)]
    assert (embedders[0], embedders.count("mine/2")) == ("hashed@1/384", EMBEDDED_AGAIN)
    assert memory.recall("n", "clock", 1) == []
    assert texts(memory.recall("n", "clock", 1)) == [DATES]
    assert [row[0] for row in store.execute("SELECT DISTINCT embedder FROM memory_vectors")] == ["mine/2"]


def test_two_versions_of_one_size_are_never_compared(memory, use):
    use(lambda texts: [[1, 0] for _ in texts], "1")
    fill(memory, [THEME] * 2 * EMBEDDED_AGAIN)
    use(lambda texts: [[1, 0] if text == "clock" else [0, 1] for text in texts], "2")
    assert memory.recall("n", "clock", 5) == []


@pytest.mark.parametrize("answer", [None, [], [[]], [[1.0], [1.0]], [[float("nan")]], [["a"]], [1.0]])
def test_a_bad_embedder_is_named_and_nothing_is_written(memory, store, use, answer):
    use(lambda texts: answer)
    with pytest.raises(MiniOrkError, match='the embedder "mine" failed'):
        memory.remember("n", DATES, ORIGIN)
    assert list_entries(store, None, 1) == []


def test_a_factory_runs_once_and_only_when_selected_and_needed(memory, monkeypatch):
    from mini_ork.memory.embedders import HashedEmbedder

    made = []
    register_embedder_provider("counted", lambda: made.append(1) or HashedEmbedder())
    fill(memory, [DATES])
    monkeypatch.setenv("MO_EMBED_PROVIDER", "counted")
    assert memory.recall("empty", DATES, 1) == made == []
    assert memory.recall("n", DATES, 1) == memory.recall("n", DATES, 1)
    assert made == [1]


def test_an_overlong_text_is_refused(memory):
    with pytest.raises(MiniOrkError, match="at most 100,000"):
        memory.remember("n", "x" * (LONGEST_TEXT + 1), ORIGIN)


@pytest.mark.skipif(not shutil.which("sqlite3"), reason="needs the sqlite3 shell")
def test_the_plain_shell_reads_and_restores_it(memory, store, tmp_path):
    def shell(*args, input=None):
        return subprocess.run(["sqlite3", *args], input=input, capture_output=True, check=True).stdout

    fill(memory, [DATES, THEME])
    assert b"memories" in shell(store.path, ".tables")
    version = b"PRAGMA user_version = " + shell(store.path, "PRAGMA user_version") + b";"
    shell(tmp_path / "copy.db", input=shell(store.path, ".dump") + version)
    with Store(tmp_path / "copy.db") as copy:
        assert texts(Memory(copy).recall("n", "timezone", 5)) == [DATES]


@pytest.mark.heavy
def test_the_real_embedder_finds_paraphrases_that_share_no_word(memory, monkeypatch):
    pairs = {  # Model-written.
        "Users cannot sign in with their password": "login authentication is broken",
        "The page takes ten seconds to load": "website performance is slow",
        "Invoice totals are off by one cent": "rounding error in billing amounts",
        "The process runs out of RAM on large uploads": "memory leak with big files",
        THEME: "night mode colours for preferences screen",
    }
    fill(memory, pairs)
    assert [query for query in pairs.values() if memory.recall("n", query, 1)] == []
    monkeypatch.setenv("MO_EMBED_PROVIDER", "fastembed")
    found = [each for query in pairs.values() for each in memory.recall("n", query, 1)]
    assert texts(found) == list(pairs)
    assert {each.embedder for each in found} == {"fastembed@Xenova/all-MiniLM-L6-v2/384"}
    assert memory.recall("n", "a recipe for banana bread", 1) == []
