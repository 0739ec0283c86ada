"""What the tests of the command line share. $LEAKLOOP is the program."""

import json
import os
import random
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
CORPUS = ROOT / "corpus"
IS_FULL_SIZE = bool(os.environ.get("LEAKLOOP_FULL_SIZE"))
nightly = unittest.skipUnless(IS_FULL_SIZE, "it takes long, so ci/nightly.sh runs it")


def sample(cases, count):
    """All of them in the nightly run. Otherwise $LEAKLOOP_SEED chooses that many, which keep their order."""
    cases = list(cases)
    chosen = random.Random(os.environ.get("LEAKLOOP_SEED", "1")).sample(range(len(cases)), min(count, len(cases)))
    return cases if IS_FULL_SIZE else [cases[index] for index in sorted(chosen)]


def pattern(name):
    return CORPUS / "patterns" / f"{name}.py"


class Command(unittest.TestCase):
    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="with space ")
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def start(self, *arguments, environment=None, **options):
        return subprocess.Popen(
            [os.environ["LEAKLOOP"], *map(str, arguments)],
            cwd=self.folder,
            env={**os.environ, "TMPDIR": str(self.folder), **(environment or {})},
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options},
        )

    def leakloop(self, *arguments, code, **options):
        process = self.start(*arguments, **options)
        stdout, stderr = process.communicate()
        self.assertEqual(process.returncode, code, f"{stdout}{stderr}")
        return subprocess.CompletedProcess(process.args, code, stdout, stderr)

    def json_of(self, *arguments, code, **options):
        return json.loads(self.leakloop(*arguments, "--json", code=code, **options).stdout)

    def write(self, name, text):
        (self.folder / name).write_text(text)
        return name

    def repros(self, result):
        return [(self.folder / finding["file"]).read_text() for finding in result["findings"]]
