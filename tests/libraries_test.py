"""`watch` with other libraries, such as Lightning and transformers. These tests are in ci/nightly.sh."""

import sys
import unittest
from pathlib import Path

import lightning  # noqa: F401
import transformers.trainer  # noqa: F401
from watch_causes_test import NEED_LIBRARIES, Reporting
from watch_test import DATA


class Libraries(Reporting):
    def test_each_report_gets_its_verdict_memory_and_line(self):
        self.expect_rows(lambda row: row["file"] in NEED_LIBRARIES)

    def test_a_planted_leak_is_named_and_the_clean_loop_is_steady(self):
        for name, loop_file, holder in [
            ("lightning_loop.py", "training_epoch_loop.py", "model.losses"),
            ("transformers_trainer.py", "trainer.py", "trainer.hidden_states"),
            ("transformers_loop.py", "transformers_loop.py", "running"),
        ]:
            with self.subTest(name):
                script = DATA / "libraries" / name
                for _ in range(10):
                    self.assertIn("host", self.report(script, code=0)["measured"])
                found = self.report("--iterations", 25, script, "--leak", code=1)
                self.assertEqual((found["kind"], found["iterations"]), ("unbounded", 25), found)
                self.assertTrue(found["loop_file"].endswith(loop_file) and found["chain"][0].startswith(holder), found)
                self.assertIn("# the leak", script.read_text().splitlines()[found["line"] - 1])

    def test_accelerate_s_console_script_is_followed(self):
        launcher = [Path(sys.executable).with_name("accelerate"), "launch", "--cpu"]
        found = self.report("--", *launcher, DATA / "scripts/loss_history.py", code=1)
        self.assertEqual((found["holder"], found["line"], len(found["processes"])), ("history", 19, 1))


if __name__ == "__main__":
    unittest.main()
