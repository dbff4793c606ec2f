from datetime import date, timedelta


def day(number):
    return date(2024, 1, 1) + timedelta(number)


def test_half_lives_are_learned_for_each_attribute_and_scope(memory):
    for week in range(30):
        memory.observe("Ada", "desk", f"desk {week}", at=day(7 * week))
        memory.observe("Ada", "locker", "12", at=day(7 * week))
    elsewhere = memory.scoped("other")
    for handle in (memory, elsewhere):
        handle.observe("Bo", "desk", "by the window", at=day(0))
    memory.observe("Bo", "locker", "9", at=day(0))
    assert memory.belief("Bo", "desk", as_of=day(60)).probability < 0.3
    assert memory.belief("Bo", "locker", as_of=day(60)).probability > 0.9
    assert elsewhere.belief("Bo", "desk", as_of=day(60)).probability > 0.9


def test_one_change_hardly_moves_a_half_life(memory):
    memory.observe("Bo", "employer", "Acme", at=day(0))
    before = memory.belief("Bo", "employer", as_of=day(700)).probability
    memory.observe("Ada", "employer", "Acme", at=day(0))
    memory.observe("Ada", "employer", "Globex", at=day(200), kind="change")
    assert 0.85 < memory.belief("Bo", "employer", as_of=day(700)).probability / before < 1
