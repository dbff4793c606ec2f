from bethink import Memory


def test_each_quoted_passage_has_its_rank_and_what_raised_it(path):
    with Memory(path, encoder=None) as memory:
        memory.add("The kiln is fired on Fridays.", session="a")
        memory.add("Fridays are quiet.", session="b")
        memory.add("Nothing of the kind.", session="c")
        request = memory._engine.prepare(memory._request("kiln Fridays", None, None, (), {}))
        recalled = memory._engine.retriever.compose(request, 200)
    best, second = recalled.reasons
    assert [each.message.seq for each in recalled.excerpts] == [1, 2]
    assert (best.rank, second.rank) == (1, 2)
    assert best.score > second.score
    assert sum(best.parts.values()) > 0 > sum(second.parts.values())
    assert list(best.parts.values()) == sorted(best.parts.values(), reverse=True)
