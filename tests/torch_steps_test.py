"""Closed steps on a real PyTorch. $LEAKLOOP_PYTHON is the Python that runs this."""

import importlib
import inspect
import json
import pkgutil
import re
import tomllib
import unittest

from command import CORPUS, ROOT, Command, nightly

TORCH = ["--target", "torch"]
EXAMPLE = ROOT / "examples/torch_op"
PACKAGES = ["torch.autograd", "torch.func", "torch.utils.checkpoint", "torch.library", "torch.amp", "torch.nn.utils"]


def public_names():
    """The functions and classes of those packages and of their submodules, by the name that a form would use."""
    modules = list(map(importlib.import_module, PACKAGES))
    for module in modules:
        for each in pkgutil.iter_modules(getattr(module, "__path__", [])):
            if not each.name.startswith("_"):
                modules.append(importlib.import_module(f"{module.__name__}.{each.name}"))
    names = {}
    for module in modules:
        own = [name for name, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__]
        for name in getattr(module, "__all__", own):
            value = getattr(module, name)
            if not name.startswith("_") and not inspect.ismodule(value) and callable(value):
                names.setdefault(name, module.__name__)
    return names


class Surface(unittest.TestCase):
    def test_each_public_name_is_in_a_form_or_has_a_reason(self):
        files = [ROOT / "targets/torch.toml", *(ROOT / "targets/torch").glob("*.toml")]
        code = "".join(re.sub(r"(?m)^#.*", "", each.read_text()) for each in files if each.stem != "former_cures")
        used = set(re.findall(r"\w+", code))
        unused = {f"{module}.{name}" for name, module in public_names().items() if name not in used}
        reasons = tomllib.loads((ROOT / "tests/data/unused_torch_names.toml").read_text())
        self.assertEqual(unused, {name for names in reasons.values() for name in names})


class Steps(Command):
    def test_the_example_op_is_found_to_leak_and_its_healthy_version_passes(self):
        options = ["--seed", 1, "--runs", 150]
        leaky = ["--target", EXAMPLE / "leaky.toml"]
        result = self.json_of("fuzz", *leaky, *options, "--max-findings", 1, code=1)
        repro = self.repros(result)[0].replace(str(EXAMPLE), "/home/me/project")
        self.assertIn(repro, (ROOT / "docs/your-op.md").read_text())
        result = self.json_of("fuzz", "--target", EXAMPLE / "rms_norm.toml", *options, code=0)
        self.assertGreaterEqual(result["step_forms"]["rms_norm"]["emitted"], 150)

    @nightly
    def test_a_campaign_runs_both_kinds_of_loop_and_no_corpus_file_as_python(self):
        touch = f"open({str(self.folder / 'touched')!r}, 'w')"
        (self.folder / "work").mkdir()
        for number, statement in enumerate(
            [
                f"print({touch})",
                f'a = f"{{{touch}}}"',
                f"a: {touch} = 1",
                f"raise RuntimeError({touch})",
                f"print(1, end={touch})",
                f"{touch}; open = torch.exp",
            ]
        ):
            self.write(f"work/{number}.py", f"import torch\nfor i in range(9):\n    {statement}\n")
        known = ["--mute", CORPUS / "pytorch/known.txt"]
        campaign = self.start("fuzz", *TORCH, *known, "--corpus", "work", "--seed", 1, "--runs", 300, "--json")
        result = json.loads(campaign.communicate()[0])
        # The memory profiler's known leak now and then gets a second, false signature: see docs/bugs.md.
        self.assertEqual([each for each in self.repros(result) if "profile_memory=True" not in each], [])
        self.assertEqual(result["errors"], [])
        self.assertGreaterEqual(result["replayed"], 2)
        self.assertTrue(150 < result["steps"] < 290, result["steps"])
        self.assertEqual([name for name, form in result["step_forms"].items() if form["skipped"]], [])
        self.assertFalse((self.folder / "touched").exists())

    @nightly
    def test_the_sweep_finds_a_leak_of_heap_alone(self):
        (finding,) = self.json_of("sweep", *TORCH, "--max-findings", 1, code=1)["findings"]
        self.assertEqual(finding["signature"], "steady-state: unbounded leak in at::mkl::sparse::add, lost")


if __name__ == "__main__":
    unittest.main()
