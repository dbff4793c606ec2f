"""The words that phones put around a clock, and the hour that they make of it."""

# Each part of the day, by the first of the twelve hours that it can mean.
_PARTS = {
    0: "am vorm vm fm f dop de ap öö sa pg pagi πμ дп проб ص قبلازظهر قظ לפנהצ "
    "上午 凌晨 清晨 早上 午前 오전 새벽 아침 ก่อนเที่ยง पूर्वाह्न पू सुबह morgens vormittags "
    "madrugada delamadrugada damadrugada manhã damanhã delamañana inthemorning утра",
    10: "中午 mittags noon midi दोपहर",
    12: "pm nachm nm em e odp du ip ös ch ptg μμ пп слоб م بعدازظهر بظ אחהצ "
    "下午 傍晚 午後 오후 저녁 หลังเที่ยง अपराह्न अ शाम nachmittags abends siang sore "
    "tarde datarde delatarde intheafternoon intheevening дня вечера",
    18: "晚上 夜 밤 रात nachts malam noite danoite delanoche atnight midnight mitternacht ночи",
}
_FIRST_HOURS = {word: hour for hour, words in _PARTS.items() for word in words.split()}
_IDLE = {
    *("г", "р", "be", "พศ"),  # after a year
    *("klo", "kl", "à", "às", "um", "om", "at", "ore", "godz"),
    *("uhr", "น", "h", "ч", "hs", "hrs"),
}
_PUNCTUATION = str.maketrans("", "", ".,،\"'״׳_\u200c")


def key(words: str) -> str:
    """The same for "p. m." and "PM", and empty for words that do not change the hour."""
    bare = words.translate(_PUNCTUATION).lower().split()
    return "".join(word for word in bare if word not in _IDLE)


def hour(figure: int, part: str) -> int | None:
    """From 0 to 23. None if the part of the day is not known."""
    if not part:
        return figure
    if (first := _FIRST_HOURS.get(part)) is None:
        return None
    return figure if figure > 12 else (first + (figure - first) % 12) % 24
