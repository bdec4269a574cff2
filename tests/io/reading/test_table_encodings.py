import pytest

import workbench as wb
from workbench.core.errors import ReadError


def towns(names, encoding, before=0):
    rows = ["Köln"] * before + names
    return ("town,n\n" + "".join(f"{name},1\n" for name in rows)).encode(encoding)


@pytest.mark.parametrize("before", [0, 40_000])
@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        (["Kroměříž", "Brno"], "cp1250"),
        (["Plzeň", "České Budějovice", "Ústí"], "cp1250"),
        (["Łódź", "Kraków", "Gdańsk"], "cp1250"),
        (["Győr", "Hódmezővásárhely"], "cp1250"),
        (["Rīga", "Liepāja", "Šiauliai"], "cp1257"),
    ],
)
def test_other_latin_code_pages_are_refused_with_candidates(names, encoding, before, save, scan):
    path = save(towns(names, encoding, before))
    with pytest.raises(ReadError, match=f"encoding=.*'{encoding}'.*'cp1252'") as refusal:
        scan(wb.read_csv(path))
    records = scan(wb.read_csv(path, **refusal.value.fixes[0].options)).records
    assert [record["town"] for record in records[before:]] == names


@pytest.mark.parametrize(
    "names",
    [
        ["Köln", "München", "Gießen"],
        ["São Paulo", "Málaga", "Genève"],
        ["Tromsø", "Ålesund", "Bodø"],
        ["José Muñoz", "François", "Crème brûlée"],
        ["Forlì", "Cantù"],
        ["España", "árabe", "najdí", "Uzbekistán", "Araguaína", "América", "Perú"],
        ["£5", "£6 – £7"],
    ],
)
def test_western_text_needs_no_option(names, save, scan):
    records = scan(wb.read_csv(save(towns(names, "cp1252")))).records
    assert [record["town"] for record in records] == names
