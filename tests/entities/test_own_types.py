"""A team's own entities without a tagger: terms, patterns, chosen types, and Russian."""

import json

import pytest

import factsum_jax
from factsum_jax import InputError, is_supported
from factsum_jax.entities.recognisers.recogniser import load_recogniser
from tests.helpers import SAMPLE, read_rows, write_rows

TERMS = "Flexi Saver\tPRODUCT\nVisa\tPRODUCT\nflexi\nC++\nIT\nСберкарта\tPRODUCT\n"


@pytest.fixture
def terms(tmp_path):
    (path := tmp_path / "terms.txt").write_text(TERMS)
    return path


def found(text, *names, types=None):
    return [(e.text, e.label) for e in load_recogniser(names, types).entities([text])[0]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A flexi-saver, a FLEXI one and Visa's", ["flexi-saver", "FLEXI", "Visa"]),
        ("It needs a visa. Flexi. Saver. Visage", ["Flexi"]),
        ("IT uses C++ and C", ["IT", "C++"]),
        ("Платите Сберкартой", ["Сберкартой"]),
        ("", []),
    ],
)
def test_terms_are_found_as_whole_words(terms, text, expected):
    assert [name for name, _ in found(text, terms)] == expected


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "\ufeff\r\n Flexi Saver \tCredit card\r\n"),
        ("a.txt", 'Term\tType\tNote\n"Flexi Saver"\tCredit card\tnew\n'),
        ("a.txt", "- Flexi Saver\tCredit card\n"),
        ("a.csv", "text,entity\nFlexi Saver,Credit card\n"),
        ("a.csv", "Term,Entity Type\nFlexi Saver,Credit card\n"),
        ("a.csv", "Our products\n\nType;Term\nCredit card;Flexi Saver\n"),
        ("a.jsonl", '{"label": "Credit card", "pattern": "Flexi Saver"}'),
        ("a.jsonl", '{"label": "Credit card", "pattern": [{"LOWER": "flexi"}, {"POS": "PROPN"}]}'),
    ],
)
def test_lists_tables_and_patterns_agree(tmp_path, name, content):
    (path := tmp_path / name).write_text(content)
    assert found("Buy Flexi Saver.", path, types="credit CARD") == [("Flexi Saver", "Credit card")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.txt", "\n", "is empty"),
        ("a.txt", "Visa\n???\n", "row 2"),
        ("a.txt", "Visa\tA\nVisa\tB\n", "row 2: 'Visa' is B here and A earlier"),
        ("a.txt", "Visa,A\nAmex  A\n", "two columns"),
        ("a.csv", "Visa,A\nAmex,A\n", 'no "term" field'),
        ("a.jsonl", '{"pattern": "Visa"}', 'row 1: it needs both a "label"'),
        ("a.jsonl", '{"label": "A", "pattern": [{"LOWR": "visa"}]}', "row 1"),
        ("a.jsonl", '{"label": "A", "pattern": [{"TEXT": {"REGEX": "("}}]}', "pattern"),
    ],
)
def test_a_bad_list_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match=message):
        found("Visa", tmp_path / name)


def test_own_types_are_added_to_the_stock_ones(terms):
    text = "John Smith of Visa sold Flexi Saver in Spain on Monday."
    own = [("Visa", "PRODUCT"), ("Flexi Saver", "PRODUCT")]
    expected = [("John Smith", "PERSON"), *own, ("Spain", "GPE")]
    assert found(text, "en_core_web_sm", terms) == found(text, terms, "en_core_web_sm") == expected
    assert found(text, "en_core_web_sm", terms, types="product dates") == [*own, ("Monday", "DATE")]


@pytest.mark.parametrize("types", ["names", "PRODUCT,PERSON", "product,dates"])
def test_a_type_that_nothing_finds_is_an_error(cli, tmp_path, terms, types):
    words = "filter", SAMPLE["train"], "--out", tmp_path / "out.jsonl", "--ner", terms
    status, _, err = cli(*words, "--types", types, "--config", "paper")
    assert (status, "Its types are: PRODUCT, TERM" in err) == (2, True)


def test_an_edited_list_is_read_again(terms):
    before = load_recogniser(terms).identity
    terms.write_text("Amex\n")
    assert found("Amex or Visa", terms) == [("Amex", "TERM")]
    assert load_recogniser(terms).identity["version"] != before["version"]


def test_repeated_recognisers_filter_and_prepare(cli, tmp_path, terms, small_model):
    summaries = "Spain sold Flexi Saver.", "Spain sold a flexi card.", "Italy sold a flexi card."
    rows = [{"document": "A flexi card in Spain.", "summary": text} for text in summaries]
    source, out = write_rows(tmp_path / "a.jsonl", rows), tmp_path / "out.jsonl"
    flags = "--ner", "en_core_web_sm", "--ner", terms, "--matcher", "strict", "--json"
    assert cli("filter", source, "--out", out, *flags)[0] == 0
    assert [row["summary"] for row in read_rows(out)] == [summaries[1]]

    splits = [word for split in SAMPLE for word in (f"--{split}", source)]
    words = "prepare", *splits, "--out", tmp_path / "data", f"--config.model={small_model}", *flags
    words += ("--config.data.drop_overlap=False",)
    assert json.loads(cli(*words)[1])["splits"]["train"]["pairs_kept"] == 1
    assert "up to date" in cli(*words)[2]
    assert cli(*words, "--types", "GPE")[0] == 2


@pytest.mark.parametrize(
    ("entity", "label", "text"),
    [
        ("Бишкеке", "LOC", "Бишкек встретил гостей."),
        ("Бишкек", None, "Это было в БИШКЕКЕ."),
        ("Киев", "LOC", "Он жил в Киеве."),
        ("Нижнего Новгорода", "LOC", "Мы в Нижнем Новгороде."),
        ("Анной Петровой", "PER", "Выступила Анна Сергеевна Петрова."),
        ("Лев Орлов", "PER", "Книга Льва Орлова."),
        ("Пётр", "PER", "Письмо Петру."),
        ("Верховный суд", "ORG", "Решение Верховного суда."),
        ("Санкт-Петербурга", "LOC", "Снег в Санкт-Петербурге."),
    ],
)
def test_any_case_of_a_russian_name_supports_it(entity, label, text):
    assert is_supported(entity, text, label)


@pytest.mark.parametrize(
    ("entity", "label", "text"),
    [
        ("Иванов", "PER", "Пришёл Иван."),
        ("Анна Петрова", "PER", "Выступили Ольга Петрова и Анна Котова."),
        ("Австрия", "LOC", "Он жил в Австралии."),
        ("Орёл", "LOC", "Мы видели орла."),
        ("Иран", "LOC", "Вести из Ирака."),
    ],
)
def test_a_like_russian_word_does_not(entity, label, text):
    assert not is_supported(entity, text, label)


def test_a_russian_term_need_not_be_in_its_words_dictionary_forms(tmp_path):
    (path := tmp_path / "a.txt").write_text("кредитная карта\nценные бумаги\n")
    names = [name for name, _ in found("Долг по кредитной карте и рынок ценных бумаг.", path)]
    assert names == ["кредитной карте", "ценных бумаг"]


@pytest.mark.parametrize(
    ("entity", "label", "text", "expected"),
    [
        ("Aspirin", "DRUG", "He took aspirin.", True),
        ("AIDS", "ILLNESS", "He aids them.", False),
        ("5 mg", "DOSE", "He took 5mg.", True),
        ("5 mg", "DOSE", "He took 2.5 mg.", False),
        ("5 mg", "DOSE", "He took 50 mg for 5 days.", False),
        ("2019 году", "DATE", "Наступил 2019 год.", True),
        ("2019 году", "DATE", "Наступил 2018 год.", False),
    ],
)
def test_an_own_type_need_not_be_a_proper_name(entity, label, text, expected):
    assert is_supported(entity, text, label) == expected


def test_scores_are_by_own_type(terms):
    result = factsum_jax.score(["Visa is out."], ["Visa and Flexi Saver are out."], ner=terms)
    assert result["recogniser"]["types"] == ["PRODUCT", "TERM"]
    assert result["strict"]["precision_source"] == 0.5
