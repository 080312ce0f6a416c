"""The values of `format` that llguidance knows, and patterns for others."""

NATIVE_FORMATS = {
    *("date-time", "date", "time", "duration"),
    *("email", "hostname", "ipv4", "ipv6", "uri", "uuid"),
}
_UUID = "^[0-9a-f]{8}-[0-9a-f]{4}-VERSION[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}$"
_DAY = "(?:0[1-9]|1[0-2])-(?:0[1-9]|[12][0-9])|(?:0[13-9]|1[0-2])-30|(?:0[13578]|1[02])-31"
# For a key, no format is native.
FORMAT_PATTERNS = {
    "uuid": _UUID.replace("VERSION", "[1-8]"),
    **{f"uuid{version}": _UUID.replace("VERSION", version) for version in "1345678"},
    "date": f"^[0-9]{{4}}-(?:{_DAY})$",
    "base64": "^(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?$",
    "fraction": "^-?[0-9]+(?:/[1-9][0-9]*)?$",
}
