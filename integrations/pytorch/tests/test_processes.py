"""Whole processes: what `import torch` does with the setting, and how they exit."""
import json
import os
import re
import subprocess
import sys
import tempfile
import textwrap
import unittest
from pathlib import Path

from jobs import TIME_LIMIT

PRELUDE = """
import atexit, os, sys, threading, time
rank = int(os.environ["RANK"])
{before_import}
import torch, torch.distributed as dist
def init(backend="gloo", store="store"):
    dist.init_process_group(backend, init_method=f"file://{{os.getcwd()}}/{{store}}", rank=rank, world_size=2)
def is_ours(group=None):
    def written(): return int(open("/proc/self/io").read().split("wchar:")[1].split()[0])
    before = written()
    dist.all_reduce(tensor := torch.ones(1 << 18), group=group or dist.new_group())
    assert (tensor == 2).all()
    return written() - before < 1 << 18
"""
ON = {"SIDELANE_TORCH": "on"}


class Processes(unittest.TestCase):
    def setUp(self):
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.directory = Path(directory.name)

    def launch(self, program, settings, codes=(0, 0), before_import=""):
        """`settings` has those of each rank. Returns the ranks' outputs."""
        source = PRELUDE.format(before_import=before_import) + textwrap.dedent(program)
        ranks = [subprocess.Popen([sys.executable, "-c", source], cwd=self.directory, text=True,
                                  stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                                  env=os.environ | {"RANK": str(rank), "GLOO_SOCKET_IFNAME": "lo"} | own)
                 for rank, own in enumerate(settings)]
        for rank in ranks:
            self.addCleanup(rank.kill)
        outputs = [re.sub(r"\[Gloo\] Rank.*\n", "", rank.communicate(timeout=TIME_LIMIT)[0])
                   for rank in ranks]
        self.assertEqual([rank.returncode for rank in ranks], list(codes), outputs)
        return outputs

    def test_each_way_to_ask_for_gloo(self):
        program = """
            for number, backend in enumerate(["gloo", None, "cpu:gloo"]):
                init(backend, number)
                print(is_ours(), dist.group.WORLD.name())
                dist.destroy_process_group()
            print("sidelane_torch._C" in sys.modules)"""
        self.assertEqual(self.launch(program, [ON, ON]), ["True gloo\n" * 3 + "True\n"] * 2)
        opted_out = ON | {"SIDELANE_OFFLOAD": "off"}
        self.assertEqual(self.launch(program, [{}, opted_out]), ["False gloo\n" * 3 + "False\n"] * 2)

    def test_ranks_that_differ(self):
        for lazy in "01":
            both = {"TORCH_GLOO_LAZY_INIT": lazy}
            outputs = self.launch(f"init(store='store{lazy}')", [both, both | ON], codes=(0, 1))
            self.assertIn("SIDELANE_TORCH is on here, but not on ranks [0]", outputs[1])

    def test_all_fall_back_if_one_cannot_start(self):
        program = """
            version = torch.__version__
            if rank == 1: torch.__version__ = "1.0.0"
            os.environ["SIDELANE_STRICT"] = "1"
            try: init(store="strict")
            except dist.DistBackendError as error: print("strict:", error)
            del os.environ["SIDELANE_STRICT"]
            init()
            print(is_ours())"""
        outputs = self.launch(program, [ON, ON])
        cause = "sidelane-torch was built for PyTorch 2.*, but this is 1.0.0.*\n"
        strict = f"^strict: sidelane: cannot take Gloo's place, as {cause}"
        self.assertRegex(outputs[0], f"{strict}sidelane: running on Gloo, as {cause}False\n$")
        self.assertRegex(outputs[1], f"{strict}False\n$")

    def test_gloos_interface_is_ours(self):
        """No provider has this device, so the engine cannot start, and says which it was asked for."""
        program = """
            create = dist.ProcessGroupGloo.create_device
            dist.ProcessGroupGloo.create_device = lambda interface, lazy_init: create(interface="lo")
            init()
            print(is_ours(dist.group.WORLD))"""
        settings = ON | {"SIDELANE_TRANSPORT": "fabric", "GLOO_SOCKET_IFNAME": "absent0"}
        outputs = self.launch(program, [settings, settings])
        self.assertRegex(outputs[0], "^sidelane: running on Gloo, as .*absent0.*\nFalse\n$")
        self.assertEqual(outputs[1], "False\n")

    def test_exit_with_calls_in_flight(self):
        """Rank 1 outlives rank 0, and never makes these calls."""
        program = """
            init()
            groups, pid = [dist.new_group() for _ in range(3)], torch.tensor(os.getpid())
            dist.broadcast(pid, 0)
            if rank == 1:
                while os.path.exists(f"/proc/{pid}"): time.sleep(0.05)
                os._exit(0)
            dist.all_reduce(torch.ones(1), async_op=True).get_future().then(lambda _: print("too late"))
            waits = [lambda: dist.recv(torch.ones(1), None, groups[0]), lambda: dist.barrier(groups[1]),
                     lambda: dist.barrier(groups[2], async_op=True).get_future().wait()]
            for wait in waits: threading.Thread(target=wait, daemon=True).start()
            time.sleep(0.2)
            sys.exit(3)"""
        self.assertEqual(self.launch(program, [ON, ON], codes=(3, 0)), ["", ""])

    def test_calls_while_the_process_exits(self):
        program = """
            init()
            class Last:
                def __del__(self, group=dist.group.WORLD, tensor=torch.ones(1), write=os.write,
                            sleep=time.sleep):
                    users = tensor._use_count()
                    group.allreduce([tensor]).wait()
                    write(1, b"%d" % tensor.item())
                    # Gloo runs this call, and PyTorch aborts if its thread has the tensor when that dies.
                    while tensor._use_count() > users: sleep(0.001)
            last = Last()"""
        settings = ON | {"SIDELANE_REPORT": "report.json"}
        outputs = self.launch(program, [settings, settings],
                              before_import="atexit.register(lambda: print(is_ours(), flush=True))")
        self.assertEqual(outputs, ["True\n2"] * 2)
        self.assertEqual(json.loads((self.directory / "report.json").read_text())["offloaded"], 2)
