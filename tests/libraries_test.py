"""`watch` with other libraries, such as Lightning and transformers. These tests are in ci/nightly.sh."""

import subprocess
import sys
import unittest
from pathlib import Path

import lightning  # noqa: F401
import transformers.trainer  # noqa: F401
from watch_causes_test import NEED_LIBRARIES, Reporting
from watch_jobs_test import SCRIPTS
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

    def test_what_is_saved_or_compiled_has_nothing_of_leakloop_s(self):
        self.watch(SCRIPTS / "dill_save.py")
        loaded = subprocess.run([sys.executable, SCRIPTS / "dill_load.py"], cwd=self.folder, capture_output=True)
        self.assertEqual(loaded.stdout, b"4\n", loaded.stderr)
        self.assertEqual(self.watch(SCRIPTS / "numba_call.py")[1].split()[0], "10")

    def test_healthy_stacks_are_steady_and_cause_no_warning(self):
        for name in ["trainer_steady.py", "generate_steady.py", "memmap.py"]:
            with self.subTest(name):
                code, output, errors = self.watch(SCRIPTS / name)
                self.assertEqual((code, "leakloop:" in errors), (0, False), output + errors)

    def test_what_a_library_holds_is_blamed_on_the_line_that_hands_it_over(self):
        for name, line, advice in [("optuna_trials.py", 7, "a library keeps"), ("ppo_callback.py", 10, "no_grad")]:
            with self.subTest(name):
                found = self.report(SCRIPTS / name, code=1)
                self.assertEqual((found["line"], advice in found["advice"]), (line, True), found)

    def test_running_out_of_memory_in_evaluation_is_explained(self):
        found = self.report(SCRIPTS / "trainer_oom.py", "eval", code=1)
        self.assertEqual((found["out_of_memory"], found["peak_phase"]), (True, "evaluation"))
        self.assertIn("preprocess_logits_for_metrics", found["peak_remedies"][0]["change"])
        self.assertIn("torch_pad_and_concatenate", found["peak_tensors"][0]["function"])

    def test_accelerate_s_console_script_is_followed(self):
        launcher = [Path(sys.executable).with_name("accelerate"), "launch", "--cpu"]
        found = self.report("--", *launcher, DATA / "scripts/loss_history.py", code=1)
        self.assertEqual((found["holder"], found["line"], len(found["processes"])), ("history", 19, 1))


if __name__ == "__main__":
    unittest.main()
