"""Install each platform and run the tests on it. What follows `--` replaces the choice of tests."""

import argparse
import subprocess
import sys
import time

from tools.platforms.matrix import PLATFORMS


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.platforms", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(PLATFORMS))
    parser.add_argument("--sample", action="store_true", help="a minute's tests on each")
    divide = [*arguments, "--"].index("--")
    options, chosen = parser.parse_args(arguments[:divide]), arguments[divide + 1 :]
    if unknown := set(options.names) - set(PLATFORMS):
        parser.error(f"no platform is called {min(unknown)}; choose from {', '.join(PLATFORMS)}")

    verdicts = {}
    for name in options.names or PLATFORMS:
        print(f"== {name}", flush=True)
        platform = PLATFORMS[name].for_sample() if options.sample else PLATFORMS[name]
        start = time.monotonic()
        if reason := platform.obstacle():
            verdicts[name] = f"skipped: {reason}"
            continue
        try:
            platform.install()
            platform.test(chosen or platform.tests)
            verdict = "ok"
        except subprocess.CalledProcessError as error:
            print(error.output or "", end="")
            verdict = "FAILED"
        verdicts[name] = f"{verdict} after {time.monotonic() - start:.0f} s"
    for name, verdict in verdicts.items():
        print(f"{name:16}{verdict}")
    return int(any(verdict.startswith("FAILED") for verdict in verdicts.values()))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
