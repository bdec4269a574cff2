"""The quick JSON decoder, which refuses all that Python would read differently."""

import msgspec

ANY = msgspec.json.Decoder()
FAILURES = (ValueError, msgspec.DecodeError, RecursionError)
