"""The command line on the stand-in for CUDA; that the stand-in can fail; and a toolkit that cannot be used."""

import os
import re
import shutil
import subprocess
import unittest
from pathlib import Path

from command import CORPUS, ROOT, Command

PROGRAMS = Path(os.environ["LEAKLOOP"]).parent
MODULES = PROGRAMS.parent / "tests/stand_in"


class StandIn(Command):
    def test_the_regressions_replay(self):
        environment = {"LEAKLOOP_CUDA_MODULE": str(MODULES / "cuda.so")}
        self.leakloop("replay", "--device", "cuda", CORPUS / "regressions", code=0, environment=environment)
        result = self.leakloop(
            "check", "--json", "--device", "cuda", CORPUS / "patterns/basic_train.py", code=0, environment=environment
        )
        self.assertIn("cuda (a stand-in, not a GPU)", result.stdout)

    def test_a_campaign_finds_nothing(self):
        environment = {"LEAKLOOP_CUDA_MODULE": str(MODULES / "cuda.so")}
        self.leakloop("prop", "--device", "cuda", "--seed", 1, "--runs", 50, code=0, environment=environment)

    def test_it_catches_a_missing_synchronisation_and_a_swapped_leading_dimension(self):
        command = [PROGRAMS / "leakloop-tests-release", "--gtest_filter=*ForwardValues*/stand_in"]
        for module, symptom in [("unsynchronised", "The difference between"), ("swapped_leads", "ld[ab] must be")]:
            environment = os.environ | {"LEAKLOOP_STAND_IN": module}
            result = subprocess.run(command, env=environment, capture_output=True, text=True)
            self.assertNotEqual(result.returncode, 0)
            self.assertRegex(result.stdout + result.stderr, symptom)

    @unittest.skipUnless(shutil.which("nvcc"), "this needs the CUDA toolkit")
    def test_a_toolkit_that_cannot_compile_is_left_out(self):
        """nvcc refuses a host compiler that is newer than it knows, and here every one."""
        environment = os.environ | {"NVCC_APPEND_FLAGS": "-ccbin /no/such/compiler"}
        compiler = re.search("CMAKE_CXX_COMPILER:.*=(.*)", (PROGRAMS.parent / "CMakeCache.txt").read_text())[1]
        command = ["cmake", "-G", "Ninja", "-S", ROOT, "-B", self.folder, "-DLEAKLOOP_PROGRAMS=OFF"]
        result = subprocess.run(
            [*command, f"-DCMAKE_CXX_COMPILER={compiler}"], env=environment, capture_output=True, text=True
        )
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertIn("without the cuda device, because", result.stdout)


if __name__ == "__main__":
    unittest.main()
