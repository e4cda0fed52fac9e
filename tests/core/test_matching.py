from preflight.core.matching import matching


def test_it_answers_for_these_names_alone():
    assert matching("lr|rate", {"lr", "lr_min"}) == {"lr"}
    assert matching("lr|rate", {"rate", "lr_min"}) == {"rate"}
    assert matching("lr|rate", {"rate", "lr_min"}, anywhere=True) == {"rate", "lr_min"}


def test_names_past_its_memory_are_matched_all_the_same():
    assert matching(r"w7{1,4}", {"w7"}) == {"w7"}
    assert matching(r"w7{1,4}", {f"w{number}" for number in range(8000)}) == {"w7", "w77", "w777", "w7777"}
