import pytest
from hypothesis import given
from hypothesis import strategies as st

from bethink import Memory
from bethink.transfer.agent_logs import tools

BODY = "BODY of the file"
BLOCKS = [{"type": "text", "text": BODY}]
KEY = "ghp_" + "a1B2" * 9


def use(tool, arguments, response=None, error="", is_interrupt=False):
    answer = tools.ToolResponse(response, error, bool(error), is_interrupt)
    return tools.summarise_tool_use(tool, arguments, answer, "/shop/")


def bash(command, stdout=""):
    return use("Bash", {"command": command}, {"stdout": stdout, "stderr": ""})


@pytest.mark.parametrize(
    ("tool", "arguments", "response"),
    [
        ("Read", {"file_path": "/shop/a.py"}, {"type": "text", "file": {"content": BODY}}),
        ("Write", {"file_path": "/shop/a.py", "content": BODY}, {"content": BODY}),
        ("Edit", {"file_path": "/shop/a.py", "old_string": BODY}, {"originalFile": BODY}),
        ("MultiEdit", {"file_path": "/shop/a.py", "edits": [{"new_string": BODY}]}, BODY),
        ("NotebookEdit", {"notebook_path": "/shop/a.py", "new_source": BODY}, {"cell": BODY}),
        ("Grep", {"pattern": "a.py"}, {"mode": "content", "filenames": [], "content": BODY}),
        ("WebFetch", {"url": "a.py", "prompt": "Quote it"}, {"result": BODY}),
        ("mcp__files__read_text_file", {"path": "/shop/a.py"}, BLOCKS),
        ("mcp__github__search_code", {"query": "a.py"}, BLOCKS),
        ("mcp__wiki__put", {"title": "a.py", "content": BODY}, BLOCKS),
        ("mcp__wiki__put", {"title": "a.py", "text": BODY}, BLOCKS),
    ],
)
def test_a_tool_that_handles_a_file_leaves_only_its_name(tool, arguments, response):
    assert use(tool, arguments, response) == tools.ToolUse(tool, "a.py", "success", "")
    for error in (f"Not found.\nString: {BODY}", f"Not found: {BODY}", f"Not found '{BODY}'"):
        failed = use(tool, arguments, error=f"<tool_use_error>{error}</tool_use_error>")
        assert (failed.outcome, failed.output.rstrip(".")) == ("failure", "Not found")


@pytest.mark.parametrize(
    "command",
    [
        "cat a.py",
        "cd src && /usr/bin/head -20 a.py",
        "make\nsed -n '1,40p' a.py | nl",
        "grep -rn price . | sort",
        "ls | xargs cat",
        "ls | grep price a.py",
        r"find . -name '*.py' -exec tail {} \;",
        'for f in *.py; do cat "$f"; done',
        'echo "$(cat a.py)"',
        'echo "$(<a.py)"',
        "tr a b < a.py",
        "git -C shop show HEAD:a.py",
        "git diff --stat --patch",
        "git log -p",
        "gh pr diff 12",
        "docker exec web sh -c 'cat /app/a.py'",
        "ssh web 'cat a.py'",
        """uv run python3 -c "print(open('a.py').read())" """,
        "python - <<'END'\nprint(open('a.py').read())\nEND",
        "curl -s file:///shop/a.py",
        "curl -s https://example.org/shop/a.py?v=2",
        "wget -qO- https://example.org/a.py",
        "ls | grep -rn price",
        "gzip -dc a.py.gz",
        "cp a.py /dev/stdout",
        "aws s3 cp s3://shop/a.py -",
        "gh repo view",
        "bethink show 3",
    ],
)
def test_what_a_command_prints_of_a_file_is_not_kept(command):
    assert bash(command, BODY).output == ""
    assert use("Bash", {"command": command}, error=f"Exit code 1\n{BODY}").output == "Exit code 1"


@pytest.mark.parametrize(
    ("command", "kept"),
    [
        (f"cat > a.py <<'END'\n{BODY}\nEND\nmake", "cat > a.py << 'END'"),
        (f"echo '{BODY}' >> a.py && make", "echo … >> a.py && make"),
        (f"echo {BODY} | sudo tee a.py", "echo … | sudo tee a.py"),
        (f'printf "{BODY}\n{BODY}">a.py', "printf … > a.py"),
        (f"tee a.py <<< '{BODY}'", "tee a.py <<< …"),
        (f"sed -i 's/x/{BODY}/' a.py", "sed -i … a.py"),
        ("sed -i s/x/BODY/ src/a.py", "sed -i … src/a.py"),
        (f"""awk 'BEGIN {{print "{BODY}"}}' > a.py""", "awk … > a.py"),
        (f"""python -c "open('a.py', 'w').write('{BODY}')" """, "python -c …"),
        (f"""bash -c "echo '{BODY}' > a.py" """, "bash -c …"),
        (f"text='{BODY}'; echo $text > a.py", "… ; echo … > a.py"),
    ],
)
def test_what_a_command_writes_to_a_file_is_not_kept(command, kept):
    assert bash(command).target == kept


@pytest.mark.parametrize(
    "command",
    [
        "pytest -q 2>&1 | tail -n 20",
        "npm test | grep -v warning | head -5",
        "python -m pytest -c setup.cfg",
        'git commit -m "Cut the tail of the list"',
        "git status && git log --oneline",
        "git push -u origin fix && gh pr create --fill",
        "cargo fmt && cargo test",
        "curl -s http://127.0.0.1:8000/health",
    ],
)
def test_any_other_command_is_kept_with_its_output(command):
    assert bash(command, "\x1b[32m3 passed\x1b[0m\n") == tools.ToolUse(
        "Bash", command, "success", "3 passed"
    )


def powershell(command, stdout=""):
    given = {"command": command, "description": "Do it"}
    return use("PowerShell", given, {"stdout": stdout, "stderr": "", "interrupted": False})


@pytest.mark.parametrize(
    "command",
    [
        r"Get-Content .\src\a.py -TotalCount 20",
        r"cd C:\shop\; GC a.py",
        "$text = type a.py; $text",
        "Get-ChildItem -Recurse | sls price",
        "Get-ChildItem | ForEach-Object {Cat $_}",
        "Import-Csv prices.csv | Format-Table",
        "Format-Hex a.py",
        "[IO.File]::ReadAllText('a.py')",
        "(New-Object IO.StreamReader 'a.py').ReadToEnd()",
        r"${C:\shop\a.py}",
        'Write-Host "Text: $(Import-Csv a.csv)"',
        "switch -File a.py { default { $_ } }",
        'cmd /c "type a.py"',
        r"& 'C:\Program Files\Git\bin\git.exe' show HEAD:a.py",
        "(Invoke-WebRequest -Uri https://example.org/a.py).Content",
        """py -c "print(open('a.py').read())" """,
    ],
)
def test_what_powershell_prints_of_a_file_is_not_kept(command):
    assert powershell(command, BODY).output == ""
    failed = use("PowerShell", {"command": command}, error=f"Exit code 1\n{BODY}")
    assert failed.output == "Exit code 1"


@pytest.mark.parametrize(
    ("command", "kept"),
    [
        (f"@'\nit's {BODY}; x\n'@ | Set-Content a.py; make", "… | Set-Content a.py ; make"),
        (f'$text = @"\r\n"{BODY}\r\n"@\r\nsc a.py $text', "$text = … ; sc a.py …"),
        (f"Set-Content -Path 'a b.py' -Value '{BODY}'", "Set-Content -Path 'a b.py' -Value …"),
        ("add-content -Value BODY -LiteralPath a.py", "add-content -Value … -LiteralPath a.py"),
        ("Set-Content BODY -Path a.py", "Set-Content … -Path a.py"),
        (f'"say `"{BODY}`"" >> a.py', "… >> a.py"),
        (f"Write-Output {BODY} | Out-File a.py", "Write-Output … | Out-File a.py"),
        (f"New-Item a.py -Value ('{BODY}')", "New-Item a.py -Value ( … )"),
        (f"(gc a.py) -replace 'x', '{BODY}' | sc a.py", "( gc a.py ) -replace … | sc a.py"),
        (f"[IO.File]::WriteAllText('a.py', '{BODY}')", "[IO.File]::WriteAllText ( … )"),
        (f"'{BODY}' | python -", "… | python -"),
        (f"$text='{BODY}'", "…"),
    ],
)
def test_what_powershell_writes_to_a_file_is_not_kept(command, kept):
    assert powershell(command).target == kept


@pytest.mark.parametrize(
    "command",
    [
        "dotnet test 2>&1 | Select-Object -Last 20",
        r"Set-Location C:\shop\ ; .\build.ps1 2> $null",
        'git commit -m "Cut the tail of the list"',
        r"& 'C:\Program Files\nodejs\npm.cmd' test | Out-Host",
        "Get-Process | Where-Object { $_.Name -eq 'node' }",
        "Invoke-RestMethod http://127.0.0.1:8000/health",
    ],
)
def test_any_other_powershell_command_is_kept_with_its_output(command):
    assert powershell(command, "3 passed") == tools.ToolUse(
        "PowerShell", command, "success", "3 passed"
    )


@pytest.mark.parametrize("hunk", ["@@ -1 +1 @@", "\x1b[36m@@ -1 +1 @@\x1b[m", "  @@@ -1 -1 +1 @@@"])
def test_a_diff_is_not_kept_whatever_printed_it(hunk):
    diff = f"--- a.py\n{hunk}\n+{BODY}"
    assert bash("make review", diff).output == ""
    assert use("mcp__ci__review", {}, diff).output == ""


def test_the_users_answer_to_a_question_is_kept():
    question = "Which currency should the config file default to?"
    asked = {"questions": [{"question": question, "options": [{"label": "EUR"}]}]}
    answered = asked | {"answers": {question: "EUR"}}
    for arguments, response in ((asked, answered), (answered, None)):
        assert use("AskUserQuestion", arguments, response).output == f"{question} EUR"


def test_other_tools_keep_their_text_and_their_status():
    picture = {"type": "image", "data": "AAAA"}
    opened = use("mcp__tracker__create_issue", {"title": "Slow"}, [picture, *BLOCKS])
    assert (opened.target, opened.output) == ("Slow", BODY)
    assert use("Glob", {"pattern": "*.py"}, {"filenames": ["a.py", "b.py"]}).output == "a.py\nb.py"
    assert use("Bash", {"command": "make"}, error="^C", is_interrupt=True).outcome == "interrupted"


@pytest.mark.parametrize("tool", ["mcp__bethink__recall", "mcp__plugin_x_bethink__remember"])
def test_bethinks_own_tools_are_not_recorded(tool):
    assert use(tool, {"query": "port"}, BLOCKS) is None


@pytest.mark.parametrize("filler", ["🦊 ", "pwd=hunter22 "])
def test_output_is_stored_in_2_kb_with_its_start_and_its_end(filler):
    output = bash("make", f"Began {filler * 3000} Ended").output
    with Memory(":memory:", encoder=None) as memory:
        stored = memory.add(output).text
    assert 1900 < len(stored.encode()) <= 2000
    assert (stored[:5], stored[-5:]) == ("Began", "Ended")


def test_no_cut_leaves_a_part_of_a_secret():
    for padding in range(955, 1000, 3):
        output = bash("make", f"{'.' * padding} {KEY} {'.' * 500} {KEY} {'.' * padding}").output
        assert "a1B2" not in output
    assert "a1B2" not in bash(f"deploy {'.' * 120} --auth {KEY} {'.' * 400}").target


@given(st.text("ab \n'\"\\|&;<>(){}@$`-=", max_size=40) | st.just("sh -c " + '"$(' * 2000))
def test_no_command_is_too_broken_to_record(command):
    assert len(bash(command, "out").target.encode()) <= 300
    assert len(powershell(command, "out").target.encode()) <= 300
