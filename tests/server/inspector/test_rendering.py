from bethink.server.inspector.rendering import split_citations


def test_only_a_contexts_own_citations_become_links():
    context = "Ada job: vet (97%, 1 Jan 2025) [1][2]\n[3] Ada: use argv[4]\n[5] tool:\n  ids: [6]"
    pieces = list(split_citations(context))
    assert [piece for piece, is_cited in pieces if is_cited] == ["1", "2", "3", "5"]
    assert "".join(f"[{piece}]" if is_cited else piece for piece, is_cited in pieces) == context
