"""What people have added to a page: form fields' values and comments. Only the child imports this.

Neither is part of the page's own text.
"""

import ctypes
from collections.abc import Callable, Iterator

import pypdfium2 as pdfium
from pypdfium2 import raw

from radixq_gateway.pdfs.text import cleaned

_NO_COMMENT = (raw.FPDF_ANNOT_LINK, raw.FPDF_ANNOT_POPUP)  # a popup repeats its parent's text


def annotation_lines(page: pdfium.PdfPage) -> Iterator[str]:
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        try:
            if not raw.FPDFAnnot_GetFlags(annotation) & raw.FPDF_ANNOT_FLAG_HIDDEN:
                yield _line(page, annotation)
        finally:
            raw.FPDFPage_CloseAnnot(annotation)


def _line(page: pdfium.PdfPage, annotation: raw.FPDF_ANNOTATION) -> str:
    kind = raw.FPDFAnnot_GetSubtype(annotation)
    if kind == raw.FPDF_ANNOT_WIDGET:
        return _field(page.formenv, annotation)
    comment = _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
    return f"[Comment] {comment}" if comment and kind not in _NO_COMMENT else ""


def _field(form: pdfium.PdfFormEnv | None, widget: raw.FPDF_ANNOTATION) -> str:
    kind = raw.FPDFAnnot_GetFormFieldType(form, widget)
    if kind < 0:  # tools that merge PDFs keep the widgets and drop the form
        name, value = (_string(raw.FPDFAnnot_GetStringValue, widget, key) for key in (b"T", b"V"))
    else:
        label = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, widget)
        name = label or _string(raw.FPDFAnnot_GetFormFieldName, form, widget)
        value = _string(raw.FPDFAnnot_GetFormFieldValue, form, widget)
    if kind == raw.FPDF_FORMFIELD_RADIOBUTTON and not raw.FPDFAnnot_IsChecked(form, widget):
        return ""  # each button of a group has the group's value
    return f"[Field] {name}: {value}" if value else ""


def _string(getter: Callable[..., int], *arguments: object) -> str:
    """Such a getter is called twice, first for the length of its UTF-16."""
    size = getter(*arguments, None, 0)
    buffer = (ctypes.c_ushort * (size // 2))()
    getter(*arguments, buffer, size)
    return cleaned(bytes(buffer).decode("utf-16-le", errors="replace"))
