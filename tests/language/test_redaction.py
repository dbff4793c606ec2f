import json
import logging

import pytest
from hypothesis import given
from hypothesis import strategies as st
from staging import HashEncoder, bytes_beside

from bethink import Memory
from bethink.language.redaction import redact

# Put together here, so that no scanner takes this file for a leak.
RANDOM = "Zk3" + "Qv9xLm2Tb7Wc4Rn8Yp1Hd6Js5Fg0Ua3Ke"
PEM = "-----{} RSA PRIVATE KEY-----"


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
def test_a_secret_goes_and_the_text_around_it_stays(template, secret):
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


def test_metadata_is_redacted_by_its_keys_at_any_depth(memory):
    kept = {"pwd": "/srv/app", "token": 5, "passenger": "Ann"}
    stored = memory.add("x", metadata={"password": 482913, "login": {"pass": "quince"}, **kept})
    assert stored.metadata == {
        "password": "[secret removed]",
        "login": {"pass": "[secret removed]"},
        **kept,
    }


def test_what_no_database_can_hold_is_replaced(memory):
    stored = memory.add("a\0b\ud800c", speaker="x\0", metadata={"k\0": "\udfff"})
    assert memory.get(stored.id) == stored
    assert (stored.text, stored.speaker, stored.metadata) == (
        "a\ufffdb\ufffdc",
        "x\ufffd",
        {"k\ufffd": "\ufffd"},
    )


PIECES = ["password", "TOKEN", "=", ": ", '"', " is ", "://a:", "@", RANDOM, "\n", " ", "<memory>"]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=4)).map("".join))
def test_redacting_twice_changes_nothing_more(text):
    assert redact(redact(text)) == redact(text)
