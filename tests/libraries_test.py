"""`watch` on loops that a library runs. These need Lightning and transformers, and are in ci/nightly.sh."""

import unittest

import lightning  # noqa: F401
import transformers.trainer  # noqa: F401
from watch_test import DATA, Watching


class Libraries(Watching):
    def test_a_planted_leak_is_named_and_the_clean_loop_is_steady(self):
        for name, loop_file, holder in [
            ("lightning_loop.py", "training_epoch_loop.py", "model.losses"),
            ("transformers_trainer.py", "trainer.py", "trainer.hidden_states"),
            ("transformers_loop.py", "transformers_loop.py", "running"),
        ]:
            with self.subTest(name):
                script = DATA / "libraries" / name
                self.assertEqual(self.report(script, code=0)["verdict"], "steady")
                found = self.report("--iterations", 25, script, "--leak", code=1)
                self.assertEqual((found["kind"], found["iterations"]), ("unbounded", 25), found)
                self.assertTrue(found["loop_file"].endswith(loop_file) and found["chain"][0].startswith(holder), found)
                self.assertIn("# the leak", script.read_text().splitlines()[found["line"] - 1])


if __name__ == "__main__":
    unittest.main()
