import json
import os
import subprocess

import pytest
from chat_exports import said
from servers import BETHINK

from bethink import InputError

SAMPLES = [
    ("Mañana voy a Málaga, con Zoë – £5", "cp1252"),
    ("Я живу в Твери и работаю врачом", "koi8-r"),
    ("毎朝ほうじ茶を飲みます", "cp932"),
    ("Mieszkam w Łodzi", "utf-16-le"),
    ("我下周要带小猫去苏州看展览", "utf-16-be"),
]
FILES = {
    "a.csv": "who,text\nAnn,plain\nBo,{}\n",
    "a.jsonl": '{{"text": "plain"}}\n{{"text": {}}}\n',
}


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize(("text", "encoding"), SAMPLES)
def test_an_encoding_is_named_and_never_guessed(memory, write, text, encoding, name):
    file = write(FILES[name].format(f'"{text}"').encode(encoding), name=name)
    with pytest.raises(InputError, match="--encoding"):
        memory.import_files(file)
    assert not said(memory)
    memory.import_files(file, encoding=encoding)
    assert memory.get(2).text == text


def test_a_byte_order_mark_overrules_the_option(memory, write):
    names = ("cp775", "utf-8-sig", "utf-16", "utf-32")
    files = [write("Aš".encode(name), name=f"{name}.txt") for name in names]
    summary = memory.import_files(*files, encoding="cp775")
    assert (summary.known, summary.encodings) == (3, {str(files[0]): "cp775"})
    assert said(memory) == [("user", "Aš")]


@pytest.mark.parametrize("wrong", ["klingon", "hex", "idna", ""])
def test_an_unknown_encoding_is_refused(memory, write, wrong):
    with pytest.raises(InputError, match="no encoding"):
        memory.import_files(write(b"Hello", name="a.txt"), encoding=wrong)


@pytest.mark.parametrize(("lines", "ending"), [(1, b"\xe9!\n"), (1, b"\xe9"), (1100, b"\xe9!\n")])
def test_the_error_names_the_line_even_in_a_folder(memory, write, lines, ending):
    write(b"Sound", name="notes/a.txt")
    file = write(("Zoë " * 250 + "\n").encode() * lines, b"caf", ending, name="notes/b.txt")
    with pytest.raises(InputError, match=rf"b\.txt, line {lines + 1}: .* not UTF-8.*--encoding"):
        memory.import_files(file.parent)
    assert not said(memory)


def test_a_live_transcript_may_end_within_a_letter(memory, write):
    def line(number, text):
        record = {"type": "user", "sessionId": "s", "uuid": f"u{number}", "parentUuid": None}
        message = {"role": "user", "content": text}
        return json.dumps(record | {"message": message}, ensure_ascii=False).encode() + b"\n"

    summary = memory.import_files(write(line(1, "Ask Zoë"), line(2, "Thank Zoë")[:-5]))
    assert (said(memory), summary.left_out) == ([("user", "Ask Zoë")], {"damaged lines": 1})


def test_the_option_holds_for_the_lists_of_an_export(memory, tmp_path):
    day = [{"type": "message", "user": "U1", "text": "Hi", "ts": "1711184400.000100"}]
    (tmp_path / "users.json").write_text('[{"id": "U1", "real_name": "Zoë"}]', "cp1252")
    (tmp_path / "2024-03-23.json").write_text(json.dumps(day))
    memory.import_files(tmp_path / "2024-03-23.json", encoding="cp1252")
    assert said(memory) == [("Zoë", "Hi")]


def test_pipes_carry_utf_8_whatever_the_locale(memory, path):
    def run(*arguments, sent=b""):
        command = [*BETHINK, *arguments, "--store", str(path), "--encoder", "none"]
        western = os.environ | {"PYTHONIOENCODING": "cp1252"}
        return subprocess.run(command, input=sent, env=western, capture_output=True, check=False)

    run("add", "-", sent="Zoë lives in 京都".encode())
    assert "Zoë lives in 京都" in run("show", "1").stdout.decode()
    refused = run("add", "-", sent="Zoë!".encode("cp1252"))
    assert (refused.returncode, b"--encoding" in refused.stderr) == (1, True)
    run("add", "-", "--encoding", "koi8-r", sent="Тверь".encode("koi8-r"))
    assert said(memory) == [("user", "Zoë lives in 京都"), ("user", "Тверь")]
