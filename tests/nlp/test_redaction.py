import base64
import json
import logging
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from staging import HashEncoder, bytes_beside

from benchmarks.redaction.cases import FOLDER, measure
from bethink import ConflictError, InputError, Memory
from bethink.memory.internal import to_json
from bethink.nlp.redaction import find_removed_pieces, redact, restore_removed_pieces

# Put together here, so that no scanner takes this file for a leak.
RANDOM = "Zk3" + "Qv9xLm2Tb7Wc4Rn8Yp1Hd6Js5Fg0Ua3Ke"
PEM = "-----{} RSA PRIVATE KEY-----"


@pytest.fixture
def sqlite_memory():
    """A memory for tests in which the backend plays no part."""
    with Memory(":memory:", encoder=None) as memory:
        yield memory


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("the key is {}, keep it safe", f"sk-proj-{RANDOM}"),
        ("git push with {}", f"ghp_{RANDOM}"),
        ("id {} in eu-west-1", "AKIA" + "QWERTY7890ASDFGH"),
        ("cookie {} expired", f"eyJ{RANDOM}.eyJ{RANDOM}.{RANDOM}"),
        ("paste {} in the box", f"{RANDOM[:24]}.{RANDOM[4:10]}.{RANDOM[3:]}"),
        ("RELAY_TOKEN={}\nHOME=/srv", "plum.fig.quince"),
        ("export DB_PASSWORD={}", "swordfish"),
        ("db_password={}", "swordfish"),
        ("AWS_SECRET_ACCESS_KEY={}", f"/{RANDOM}+a/b"),
        ('{{"client_secret": "{}", "port": 5}}', "open sesame"),
        ('{{\\"api_key\\": \\"{}\\"}}', "f00dfeed1234"),
        ("  password: {}\n  user: ann", "hunter2x"),
        ("  password: {}\n  user: ann", "swordfish"),
        ("postgres://ann:{}@db.example:5432/app", "p@ss:w0rd"),
        ("redis://:{}@cache", "letmein"),
        ("Authorization: Bearer {}", RANDOM.lower()),
        ("Authorization: Basic {}", "YW5uOnMzY3JldA=="),
        ("https://example.org/hook?token={}&page=2", "a1b2c3d4e5"),
        ("**Password:** {}", "Xk29!fjq"),
        ("**Password**: {}", "Xk29!fjq"),
        ("Password:\n{}\nThanks", "Xk29!fjq"),
        ("My password for mail.example is {}", "Xk29!fjq"),
        ("I changed my password to {}", "Xk29!fjq"),
        ("My password's {}", "Xk29!fjq"),
        ("DB_PASSWORD_PROD={}", "Xk29fjq1"),
        ("SECRET_KEY_BASE={}", "9f8e7d6c5b4a39281706f5e4d3c2b1a0"),
        ("DB_PASSWORD={}", "Summer(2024)"),
        ("DB_PASSWORD={}", "Kx[9fj2!pQ"),
        ("my password at the bank is {}", "S3cr3tPw9"),
        ("My bank PIN is {}.", "4821"),
        ("{} is my laptop password", "Tulip2019!"),
        ("I changed my password from {} on Monday", "Tulip2019!"),
        ("The wifi password is {}.", "swordfish"),
        ("My passphrase is {}", "purple horse battery staple"),
        ("Mein Passwort ist {}, bitte merken.", "Tulpe2019"),
        ("mysql -u root -p{} shop", "S3cr3tPw9"),
        ("CREATE USER bob IDENTIFIED BY '{}';", "swordfish"),
        ("user,password\nbob,{}\n", "Tulip2019"),
        ("Server=x;Pwd={};Uid=sa", "Xk29fjq1"),
        ("postgres://bob:{}@db/x", "Xk2/9fjq1"),
        ("os.environ['DB_PASSWORD'] = '{}'", "Xk29fjq1"),
        ('password: str = "{}"', "Xk29fjq1"),
        ("CREATE USER bob WITH PASSWORD '{}';", "Xk29fjq1"),
        ("<password>{}</password>", "Xk29fjq1"),
        ("curl -s -u admin:{} https://example.org", "Xk29fjq1"),
        ("token: {}", "a1b2c3d4e5"),
        ("APİ KEY: {}", "a1b2c3d4e5"),
        ("use {} there", "a1.B2c3.D4e5"),
        ("deploy --api-key {} --force", "a1b2c3d4e5"),
        ("My wifi password is {}.", "Tr0ub4dor&3"),
        ("The password for the staging box is {}", "Tr0ub4dor"),
        ("{}\nthen restart", f"{PEM.format('BEGIN')}\n{RANDOM}\n{PEM.format('END')}"),
        ("{}\n(cut)", f"{PEM.format('BEGIN')}\n{RANDOM}\n{RANDOM}"),
    ],
)
def test_a_secret_is_removed_and_the_text_around_it_is_not(template, secret):
    assert redact(template.format(secret)) == template.format("[secret removed]")


@pytest.mark.parametrize(
    "text",
    [
        "I rotate my API key monthly; the fix is commit 9fceb02d0ae598e95dc970b74767f19372d61af8",
        "My password is terrible, and the secret is patience.",
        "Here's the secret: practise daily. Forgot password: click the link.",
        "The token is 15-minute by default, and the bearer instrument-holder is paid.",
        "token = get_token(user); max_tokens=4096; password = request.form['password']",
        "api_key=os.environ['KEY'] or API_KEY=$MY_KEY or PASSWORD=<yours> or token: str",
        "connect(password=password, token=self.token)",
        "hashed_password = argon2.hash(word) or {'API-Key': process.env.KEY_2}",
        "The ski-pass is 350EUR for the week. Her credentials: MD/PhD from Yale",
        'The secret: jalapeños. The secret: "be kind to people". My password is expired—help me',
        "The secret to good bread is 80%-hydration dough",
        "Forgot password: https://example.org/reset2",
        "max_token=4096 PASSWORD_MIN_LENGTH=12 TOKEN_URL=https://example.org/v2 PWD=/Users/Ann2",
        "SORT_KEY=name and PRIMARY_KEY=id",
        "postgres://ann:${PASSWORD}@db/app and http://localhost:8080/@ann",
        "org.example.HttpServletRequestWrapper and report_2025Q3.final.v2.xlsx",
        "550e8400-e29b-41d4-a716-446655440000 and sk-learn-compatible-estimators",
        "Send the password to dana@example.com, and move the access token to us-east-1",
        "The deadline to rotate the API key is 2025-06-30",
        "git checkout sk-1234-fix-login-redirect-bug",
        "token_expires_at: 2025-06-30T12:00:00Z, next_page_token: CiAKGjBpNDd2Nmp2Zml2",
        "def login(self, user='', passwd='', acct=''):",
        "I forgot my password and my username is Kestrel88",
        "The gate code is 1234, and the password is compromised.",
        "Wrap it in `<private>` and `</private>`. The log says: connection to <private> failed",
        "#include <memory>\nint a [3];",
        "<memory>\n  2048\n</memory>",
    ],
)
def test_prose_and_code_about_secrets_are_unharmed(text):
    assert redact(text) == text


def test_secrets_reach_neither_the_store_nor_the_encoder_nor_the_log(path, caplog):
    caplog.set_level(logging.DEBUG)
    encoder = HashEncoder()
    listing = f"SHELL=/bin/sh\nPUMP_TOKEN=v2.{RANDOM}.x9\nDB=postgresql://odile:{RANDOM}@db/pumps"
    with Memory(path, encoder=encoder) as memory:
        memory.add(listing, role="tool", metadata={"env": [listing], "password": RANDOM})
        memory.correct(memory.add("to do").id, listing)
        assert "DB=postgresql://odile:[secret removed]@db/pumps" in memory.recall("pumps").text
        assert RANDOM.encode() not in bytes_beside(path)
    assert RANDOM not in "".join(encoder.seen) + caplog.text


@pytest.mark.parametrize(
    "escape",
    [
        str,
        json.dumps,
        lambda text: json.dumps(json.dumps(text)),
        lambda text: json.dumps(text).replace("/", "\\/"),
        lambda text: json.dumps(text).replace("<", "\\u003c").replace(">", "\\u003e"),
        lambda text: text.replace("\n", "\r\n"),
    ],
)
def test_our_own_context_is_not_remembered_again(path, escape):
    with Memory(path, encoder=None) as memory:
        memory.add("I cycle to work")
        echo = memory.add(f"Before. {escape(memory.recall('cycle').text)} After.")
    assert "cycle" not in echo.text
    assert echo.text.startswith("Before.")
    assert echo.text.endswith("After.")


def test_metadata_is_redacted_by_its_keys_at_any_depth(sqlite_memory):
    harmless = {"pwd": "/srv/app", "token": 5, "passenger": "Ann", "boarding_pass": "12A"}
    harmless |= {"swap": {"token": "ETH"}, "next_page_token": RANDOM}
    stored = sqlite_memory.add(
        "x", metadata={"password": 482913, "login": {"pass": "quince"}, **harmless}
    )
    assert stored.metadata == {
        "password": "[secret removed]",
        "login": {"pass": "[secret removed]"},
        **harmless,
    }


def test_names_and_filtered_values_that_hold_secrets_stay_different(memory):
    first, second = f"sk-{RANDOM}", f"sk-{RANDOM[::-1]}"
    for key in (first, second):
        memory.add("x", session=key, speaker=key, metadata={"key": key, key: 1, "api_key": key[3:]})
    assert RANDOM not in repr(memory.messages().items)
    for filter in (
        *({name: first} for name in ("session", "speaker", "actor")),
        *({"metadata": {"key": each}} for each in (first, {"in": [first]}, {"ne": second})),
        {"metadata": {first: 1}},
        {"metadata": {"api_key": first[3:]}},
        {"session": memory.get(1).session},
        {"metadata": {"key": memory.get(1).metadata["key"]}},
    ):
        assert [each.seq for each in memory.messages(**filter)] == [1], filter
    assert memory.forget(session=first).messages == 1


def test_a_filter_on_a_password_is_refused_because_it_would_match_them_all(sqlite_memory):
    sqlite_memory.add("x", metadata={"password": "Tulip2019"})
    with pytest.raises(InputError, match="Filter on another key"):
        sqlite_memory.forget(metadata={"password": "Daisy2020"})


def test_add_says_whether_anything_was_removed(sqlite_memory):
    assert not sqlite_memory.add("My password is terrible").redacted
    assert sqlite_memory.add("My password is Tulip2019").redacted
    assert sqlite_memory.add("x", metadata={"password": "Tulip2019"}).redacted
    assert json.loads(to_json(sqlite_memory.add("<private>x</private>")))["redacted"]


@pytest.mark.parametrize(
    ("text", "stored"),
    [
        ("a <private>Zyxmoor</private> b <PRIVATE>\nZyxmoor\n\nHouse</Private>", "a {0} b {0}"),
        ("a <private>Zyx<private>moor</private> House</private> b", "a {0} b"),
        ("a &lt;private&gt;Zyxmoor&lt;/private&gt; b", "a {0} b"),
        ("My clinic is <private>Zyxmoor, and I forgot to close this", "My clinic is {0}"),
    ],
)
def test_private_text_is_never_stored(path, text, stored):
    claim = {"entity": "I", "attribute": "clinic", "value": "Zyxmoor", "quote": "is Zyxmoor"}
    with Memory(path, encoder=None) as memory:
        message = memory.add(text, metadata={"note": text}, session=text, claims=[claim])
        assert message.text == stored.format("[private text removed]")
        memory.correct(message.id, f"{text}.")
        assert b"Zyxmoor" not in bytes_beside(path)


def test_an_id_that_was_stored_with_other_words_removed_is_not_a_conflict(memory):
    stored = memory.add("Send the password to [secret removed]", id="a")
    assert memory.add("Send the password to dana@example.com", id="a") == stored
    with pytest.raises(ConflictError):
        memory.add("Send the password to Dana, and lock the door", id="a")


@pytest.mark.parametrize(
    "value", ["12-" + "a" * 150 + "=", "$a" + "_a" * 75 + "=", '"' + "\\=" * 75, "x," + "Ab" * 75]
)
def test_a_value_that_nearly_fits_a_pattern_causes_no_endless_backtracking(value):
    assert redact(f"token: {value} end").endswith(" end")


def test_encoded_data_is_unharmed():
    data = random.Random(1).randbytes(300_000)
    for text in (base64.urlsafe_b64encode(data).decode(), base64.encodebytes(data).decode()):
        assert redact(text) == text


def test_few_development_cases_go_wrong():
    result = measure(FOLDER / "development.jsonl", fills=1)
    assert len(result.kept) < 0.01 * result.secrets
    assert len(result.changed) < 0.01 * result.harmless


def test_what_no_database_can_hold_is_replaced(memory):
    stored = memory.add("a\0b\ud800c", speaker="x\0", metadata={"k\0": "\udfff"})
    assert memory.get(stored.id) == stored
    assert (stored.text, stored.speaker, stored.metadata) == (
        "a\ufffdb\ufffdc",
        "x\ufffd",
        {"k\ufffd": "\ufffd"},
    )


PIECES = ["password", "TOKEN", "=", ": ", '"', " is ", "://a:", "@", RANDOM, "\n", " ", "<memory>"]
PIECES += [
    "PIN",
    "4821",
    "API key",
    " to ",
    "(",
    ")",
    ".",
    ",",
    "'",
    "Tulip19!",
    "[secret removed]",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4)).map("".join))
def test_redacting_twice_changes_nothing_more(text):
    assert redact(redact(text)) == redact(text)
    if "\0" not in text:
        assert restore_removed_pieces(redact(text), find_removed_pieces(text, redact(text))) == text
