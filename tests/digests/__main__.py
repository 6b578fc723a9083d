"""Store the digest of every case, as this machine computes it."""

import json

import lanewise as lw
from tests.digests.cases import CASES, STORE, digest

digests = {str(case): digest(case.call(lw, *case.inputs())) for case in CASES}
STORE.write_text(json.dumps(digests, indent=0) + "\n")
