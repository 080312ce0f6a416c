"""Small PDFs, written object by object so that a test can give them any feature or flaw."""

import hashlib
import zlib
from dataclasses import dataclass, field
from functools import cache

LETTER = (612, 792)
_PASSWORD_PADDING = bytes.fromhex(
    "28bf4e5e4e758a4164004e56fffa01082e2e00b6d0683e802f0ca9fe6453697a"
)
_FILE_ID = b"0123456789abcdef"

# F1 is a standard font. F2's codes are UTF-16, and nothing says what F3's codes mean.
_CID_FONT = (
    "/Subtype/Type0/BaseFont/X/Encoding/Identity-H/DescendantFonts[<</Type/Font"
    "/Subtype/CIDFontType2/BaseFont/X/DW 600"
    "/CIDSystemInfo<</Registry(Adobe)/Ordering(Identity)/Supplement 0>>>>]"
)
_FONTS = (
    "/Font<</F1<</Type/Font/Subtype/Type1/BaseFont/Helvetica/Encoding/WinAnsiEncoding>>"
    f"/F2<</Type/Font{_CID_FONT}/ToUnicode/Identity-H>>/F3<</Type/Font{_CID_FONT}>>>>"
)


@dataclass
class Page:
    content: str | bytes = ""  # bytes are already deflated
    size: tuple[float, float] = LETTER
    rotation: int = 0
    annotations: list[str] = field(default_factory=list)


def text(*lines, at=(72, 600), size=18, font="F1", invisible=False):
    encoding = "cp1252" if font == "F1" else "utf-16-be"
    shown = " T* ".join(f"<{line.encode(encoding).hex()}> Tj" for line in lines)
    style = f"/{font} {size} Tf {size * 1.2} TL {3 if invisible else 0} Tr"
    return f"BT {style} {at[0]} {at[1]} Td {shown} ET\n"


def picture(width=612, height=792, pixels="00ffff00"):
    """Four grey pixels, stretched from the page's lower left corner."""
    image = f"BI /W 2 /H 2 /BPC 8 /CS /G /F /AHx ID {pixels}> EI"
    return f"q {width} 0 0 {height} 0 0 cm {image} Q\n"


def widget(entries):
    return f"/Subtype/Widget/F 4/Rect[200 400 500 440]/DA(/F1 24 Tf 0 g){entries}"


def slow_page():
    """Drawing it takes many minutes, and little memory."""
    fill = b"0 0 m 612 1 l 611 792 l 1 791 l f\n"
    return Page(zlib.compress(b"/Half gs\n" + fill * 100_000))


@cache
def bomb(megabytes):
    """A page whose content inflates to this size."""
    deflater = zlib.compressobj()
    first, again = (
        deflater.compress(b" " * (1 << 20)) + deflater.flush(zlib.Z_FULL_FLUSH) for _ in range(2)
    )
    return Page(first + again * (megabytes - 1))


def pdf(*pages, password=None, catalog="", form=""):
    """A page may be just its content. With the password "", only the owner has a password."""
    pages = [page if isinstance(page, Page) else Page(page) for page in pages]
    key, encryption = _encryption(password) if password is not None else (None, "")
    objects, kids, fields = [b"", b""], [], []

    def add(body):
        objects.append(body if isinstance(body, bytes) else body.encode())
        return f"{len(objects)} 0 R"

    for page in pages:
        data = page.content
        data = data if isinstance(data, bytes) else zlib.compress(data.encode())
        if key:
            number = (len(objects) + 1).to_bytes(5, "little")
            data = _rc4(hashlib.md5(key + number).digest()[:10], data)
        content = add(b"<</Filter/FlateDecode/Length %d>>stream\n%b\nendstream" % (len(data), data))
        annotations = [add(f"<</Type/Annot{each}>>") for each in page.annotations]
        fields += [
            a for a, each in zip(annotations, page.annotations, strict=True) if "/FT" in each
        ]
        entries = (
            f"/MediaBox[0 0 {page.size[0]} {page.size[1]}]/Rotate {page.rotation}"
            f"/Resources<<{_FONTS}/ExtGState<</Half<</ca 0.5/BM/Hue>>>>>>"
            f"/Contents {content}/Annots[{' '.join(annotations)}]"
        )
        kids.append(add(f"<</Type/Page/Parent 2 0 R{entries}>>"))
    if fields or form:
        catalog += f"/AcroForm<</Fields[{' '.join(fields)}]/DR<<{_FONTS}>>{form}>>"
    objects[0] = f"<</Type/Catalog/Pages 2 0 R{catalog}>>".encode()
    objects[1] = f"<</Type/Pages/Count {len(kids)}/Kids[{' '.join(kids)}]>>".encode()
    return _file(objects, encryption)


def _file(objects, encryption):
    file, table = bytearray(b"%PDF-1.4\n%\xe2\xe3\xcf\xd3\n"), "0000000000 65535 f \n"
    for number, body in enumerate(objects, start=1):
        table += f"{len(file):010} 00000 n \n"
        file += b"%d 0 obj\n%b\nendobj\n" % (number, body)
    size = len(objects) + 1
    trailer = f"trailer\n<</Size {size}/Root 1 0 R{encryption}>>\nstartxref\n{len(file)}\n%%EOF\n"
    return bytes(file) + f"xref\n0 {size}\n{table}{trailer}".encode()


def _encryption(password):
    """The key and the trailer's entries for revision 2 of the standard security handler."""
    user, owner = ((each.encode() + _PASSWORD_PADDING)[:32] for each in (password, "owner"))
    owner_entry = _rc4(hashlib.md5(owner).digest()[:5], user)
    nothing_allowed = (-64).to_bytes(4, "little", signed=True)
    key = hashlib.md5(user + owner_entry + nothing_allowed + _FILE_ID).digest()[:5]
    hashes = f"/O<{owner_entry.hex()}>/U<{_rc4(key, _PASSWORD_PADDING).hex()}>"
    ids = f"<{_FILE_ID.hex()}>" * 2
    return key, f"/Encrypt<</Filter/Standard/V 1/R 2/P -64{hashes}>>/ID[{ids}]"


def _rc4(key, data):
    state, j = list(range(256)), 0
    for i in range(256):
        j = (j + state[i] + key[i % len(key)]) % 256
        state[i], state[j] = state[j], state[i]
    result, j = bytearray(), 0
    for count, byte in enumerate(data, start=1):
        i = count % 256
        j = (j + state[i]) % 256
        state[i], state[j] = state[j], state[i]
        result.append(byte ^ state[(state[i] + state[j]) % 256])
    return bytes(result)
