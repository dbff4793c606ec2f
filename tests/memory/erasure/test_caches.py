import subprocess
import sys

# In a process of its own, whose heap is small. The word is never whole in the script's constants.
SCRIPT = """
import gc, subprocess, sys
from bethink import Memory

def word():
    return "roomxyz"[::-1]

def held():
    gc.collect()
    waiting, seen, found = gc.get_objects(), set(), 0
    while waiting:
        if id(each := waiting.pop()) not in seen:
            seen.add(id(each))
            found += type(each) is str and "roomxyz" in each.lower()[::-1]
            waiting += gc.get_referents(each)
            waiting += each if type(each) is dict else ()
    return found

with Memory(sys.argv[1], encoder=None) as memory:
    memory.add(f"I live in {word().title()}.", id=word(), speaker=word())
    memory.add("The tide is out")
    memory.recall(f"Where does {word()} live?")
    memory.beliefs(word())
    before = held()
    forget = "import sys, bethink; bethink.Memory(sys.argv[1], encoder=None).forget(1)"
    subprocess.run([sys.executable, "-c", forget, sys.argv[1]], check=True)
    memory.status()
    print(bool(before), held())
"""


def test_another_process_drops_the_words_from_its_caches_at_its_next_read(path):
    told = subprocess.check_output([sys.executable, "-c", SCRIPT, path], text=True)
    assert told == "True 0\n"
