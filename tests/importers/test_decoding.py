import pytest

from bethink import InputError


@pytest.mark.parametrize(
    ("text", "code_page"),
    [
        ("Mañana voy a Málaga, con Zoë – £5", "cp1252"),
        ("Così è più bello", "cp1252"),
        ("Mieszkam w Łodzi, dziękuję bardzo", "cp1250"),
        ("Я живу в Москве и работаю врачом", "cp1251"),
        ("Καλημέρα, τι κάνεις σήμερα;", "cp1253"),
        ("İstanbul'da yaşıyorum, teşekkürler", "cp1254"),
        ("مرحبا كيف حالك اليوم", "cp1256"),
        ("毎朝ほうじ茶を飲みます", "cp932"),
        ("我下周要带小猫去苏州看展览", "gb18030"),
    ],
)
def test_a_code_page_is_told_from_the_text_and_named(memory, write, text, code_page):
    file = write(f'who,text\nAnn,plain\nBo,"{text}"'.encode(code_page), name="a.csv")
    assert memory.import_files(file).encodings == {str(file): code_page}
    assert memory.get(2).text == text


def test_a_named_code_page_overrules_the_guess_and_leaves_unicode_alone(memory, write):
    files = [write("Aš".encode(name), name=f"{name}.txt") for name in ("cp775", "utf-8", "utf-16")]
    assert memory.import_files(*files, encoding="cp775").known == 2
    assert memory.get(1).text == "Aš"
    for wrong in ("klingon", "hex"):
        with pytest.raises(InputError, match="no encoding"):
            memory.import_files(*files, encoding=wrong)


def test_utf_16_needs_no_mark_whatever_it_begins_with(memory, write):
    memory.import_files(write("Я тут, 10:30\n".encode("utf-16-le"), name="a.txt"))
    assert memory.get(1).text == "Я тут, 10:30"


def test_utf_8_with_a_fault_is_not_taken_for_a_code_page(memory, write):
    with pytest.raises(InputError, match="line 2: this is not UTF-8"):
        memory.import_files(write("Zoë\nZoë ".encode(), b"\xe9!", name="a.txt"))


def test_a_log_that_ends_within_a_letter_is_still_utf_8(memory, write):
    memory.import_files(write("Zoë\n\nZoë é".encode()[:-1], name="a.txt"))
    assert memory.get(1).text == "Zoë"
