"""What is read from a page. These PDFs are harmless, so PDFium runs in the test's own process."""

import io

import pypdfium2 as pdfium
import pytest
from PIL import Image

from radixq_gateway.pdfs.pages import MAX_SIDE, read_page
from tests.support.pdfs import Page, pdf, picture, text, widget

PIXELS = 100_000


def read(page, pixels=None):
    with pdfium.PdfDocument(page if isinstance(page, bytes) else pdf(page)) as document:
        document.init_forms()
        return read_page(document, 0, pixels)


def image_of(page):
    return Image.open(io.BytesIO(read(page, PIXELS).image)).convert("L")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (text("Café: 5 €", "m² ½"), "Café: 5 €\nm² ½"),
        (text("ann-", "lee@a.example, 12-", "34"), "ann-\nlee@a.example, 12-\n34"),
        (text("10") + text("6", at=(92, 607), size=12), "10^6"),
        (text("10") + text("50", at=(92, 600), size=12), "1050"),
        (text("請求書 𠮷 한국어", font="F2"), "請求書 𠮷 한국어"),
        (text("o\ufb03ce \u2f08", font="F2"), "office 人"),
        (text("\uf0b7 A bullet", font="F2"), "\uf0b7 A bullet"),
    ],
)
def test_text_is_as_a_person_would_type_it(content, expected):
    assert read(content).text == expected


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
@pytest.mark.parametrize(
    "turn", ["1 0 0 1 0 0", "0 1 -1 0 612 0", "-1 0 0 -1 612 792", "0 -1 1 0 0 792"]
)
def test_lines_keep_their_order_however_they_are_turned(rotation, turn):
    cells = (
        text("one", "two", at=(72, 400)) + text("three", at=(72, 300)) + text("four", at=(300, 300))
    )
    lines = read(Page(f"{turn} cm {cells}", rotation=rotation)).text.splitlines()
    assert [line.split() for line in lines] == [["one"], ["two"], ["three", "four"]]
    assert "three   " in lines[2]


def test_a_tables_cells_keep_their_rows_and_columns():
    rows = [("Item", "Debit", "Credit"), ("Rent", "1,200", ""), ("Refund", "", "35"), "789"]
    cells = (
        text(cell, at=(72 + 87 * across, 600 - 16 * down), size=12)
        for down, row in enumerate(rows)
        for across, cell in enumerate(row)
    )
    assert read("".join(cells)).text.splitlines() == [
        "Item                Debit               Credit",
        "Rent                1,200",
        "Refund                                  35",
        "7                   8                   9",
    ]


def test_arabic_is_in_reading_order_with_or_without_a_label_on_each_glyph():
    word = "مرحبا"
    glyphs = [text(glyph, at=(72 + 11 * at, 600), font="F2") for at, glyph in enumerate(word[::-1])]
    labelled = (  # as browsers print it
        f"/Span<</ActualText<feff{ord(letter):04x}>>>BDC {glyph} EMC\n"
        for letter, glyph in zip(word[::-1], glyphs, strict=True)
    )
    assert read("".join(glyphs)).text == read("".join(labelled)).text == word


def test_a_rotated_page_is_drawn_as_a_viewer_shows_it():
    image = image_of(Page(picture(100, 100, "00000000") + text("Hello"), rotation=90))
    assert image.width > image.height
    assert image.getpixel((5, 5)) < 10 < 245 < image.getpixel((5, image.height - 5))


@pytest.mark.parametrize(
    "size", [(1, 1), (612, 792), (14_400, 14_400), (10**6, 10**6), (200, 9000)]
)
def test_every_page_gets_the_same_area(size):
    image = image_of(Page(size=size))
    assert image.width * image.height == pytest.approx(PIXELS, rel=0.03)
    assert image.width / image.height == pytest.approx(size[0] / size[1], rel=0.03)


def test_a_strip_has_a_longest_side():
    assert image_of(Page(size=(3, 14_400))).height == pytest.approx(MAX_SIDE, abs=1)


@pytest.mark.parametrize(
    ("content", "needs_image"),
    [
        pytest.param("", False, id="blank"),
        pytest.param(picture(pixels="f8fffaff"), False, id="a scan of blank paper"),
        pytest.param(text("7", at=(300, 30)), False, id="only a page number"),
        pytest.param(picture() + text("Words", invisible=True), False, id="a scan with OCR"),
        pytest.param(picture() + text("Annual report"), False, id="a cover"),
        pytest.param(picture(), True, id="a scan"),
        pytest.param(picture() + text("Scanned by X", at=(400, 20)), True, id="a stamped scan"),
        pytest.param("100 100 20 1 re f", True, id="a drawing, or text as outlines"),
        pytest.param("72 99 468 40 re f " + text("7", at=(300, 30)), True, id="a numbered drawing"),
        pytest.param("72 700 468 1 re f " + text("7", at=(300, 30)), False, id="a header's rule"),
        pytest.param(text("7KLV\x03LV\x03D\x03WHVW", font="F3"), True, id="glyph numbers"),
        pytest.param(text("\ue001\ue002 \ue003", font="F2"), True, id="private characters"),
    ],
)
def test_whether_text_can_stand_in_for_a_page(content, needs_image):
    assert read(content).needs_image == needs_image


def test_a_logo_is_no_picture():
    assert not read(picture(80, 80) + text("Hello")).has_pictures
    assert read(picture(400, 300) + text("Hello")).has_pictures


def test_a_picture_is_measured_through_the_form_that_scales_it():
    with pdfium.PdfDocument(pdf(picture())) as scan, pdfium.PdfDocument.new() as document:
        for scale in (1, 0.1):
            form = scan.page_as_xobject(0, document).as_pageobject()
            form.transform(pdfium.PdfMatrix().scale(scale, scale))
            page = document.new_page(612, 792)
            page.insert_obj(form)
            page.gen_content()
        assert [read_page(document, at, None).has_pictures for at in (0, 1)] == [True, False]


def test_form_fields_and_comments_follow_the_text():
    annotations = [
        widget("/FT/Tx/T(f1_01)/TU(Surname)/V<feff004d00fc006c006c00650072>"),
        widget("/FT/Tx/T(Empty)"),
        widget("/FT/Btn/T(Agreed)/V/Yes/AS/Yes/AP<</N<</Yes null>>>>"),
        widget("/FT/Tx/T(Hidden)/V(x)/F 2"),
        "/Subtype/FreeText/Rect[0 0 9 9]/Contents(Paid in cash)",
        "/Subtype/Link/Rect[0 0 9 9]/Contents(A link)",
    ]
    lines = ["Form", "[Field] Surname: Müller", "[Field] Agreed: Yes", "[Comment] Paid in cash"]
    assert read(Page(text("Form"), annotations=annotations)).text.splitlines() == lines


def test_a_field_whose_form_was_lost_keeps_its_value():
    file = pdf(Page(text("Form"), annotations=[widget("/FT/Tx/T(Name)/V(Ann)")]))
    assert read(file.replace(b"/AcroForm", b"/LostForm")).text == "Form\n[Field] Name: Ann"


def test_a_fields_value_is_drawn():
    empty, filled = (Page(annotations=[widget(f"/FT/Tx/T(a)/V({v})")]) for v in ("", "WWW"))
    assert image_of(filled).getextrema()[0] < 100 < image_of(empty).getextrema()[0]
