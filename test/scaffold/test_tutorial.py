"""Runs the commands of docs/tutorial.md.

Every `sh` block runs. A comment `<!-- test: WORD -->` says what a reader does that no command shows:

    start   the next block starts the manager in a second terminal, and the `gdb` blocks up to `stop` are typed there
    stop    the reader ends that
    shows   each line of the next block is part of what the last command printed
    stops   the same for the second terminal
"""

import re
import shutil
from itertools import takewhile
from typing import NamedTuple

from desk import ROOT, Desk
from support.objects import CONFIGURATIONS
from support.waiting import eventually

TUTORIAL = ROOT / "docs/tutorial.md"
CLIENT_CONFIGS = f"kubectl get {CONFIGURATIONS} -o jsonpath={{..clientConfig}}"
STEP = re.compile(r"^<!-- test: (\w+) -->$|^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


class Step(NamedTuple):
    # A comment's word, or a block's language.
    kind: str
    # A block's text.
    text: str


def read_steps() -> list[Step]:
    return [Step(word or language, text) for word, language, text in STEP.findall(TUTORIAL.read_text())]


def debugger_input(steps: list[Step]) -> str:
    """What the reader types into gdb before the next `stop`."""
    session = takewhile(lambda step: step.kind != "stop", steps)
    return "".join(step.text for step in session if step.kind == "gdb")


class Tutorial(Desk):
    def assert_shows(self, expected: str, printed: str) -> None:
        """An ellipsis in an expected line stands for any text."""
        for line in expected.splitlines():
            self.assertRegex(printed, ".*".join(map(re.escape, line.split("…"))))

    def test_the_tutorial_leads_from_an_empty_folder_to_an_installed_operator(self) -> None:
        self.assertTrue(shutil.which("gdb"), "gdb is missing. Install it with: apt-get install gdb")
        self.start_cluster()
        # The images that the commands build are kept there.
        self.env["XDG_CACHE_HOME"] = str(self.root / "cache")

        self.follow(read_steps())
        phase = self.sh("kubectl -n operators get csv/greeter.v0.1.0 -o jsonpath={.status.phase}")
        self.assertEqual(phase, "Succeeded")

        self.check_debugging_the_installed_operator()

    def follow(self, steps: list[Step]) -> None:
        printed = ""
        while steps:
            step = steps.pop(0)
            match step.kind:
                case "sh":
                    printed = self.sh(step.text)
                case "start":
                    typed = debugger_input(steps)
                    ready = self.webhooks_listen if typed else self.manager_is_ready
                    self.start(steps.pop(0).text, ready, typed)
                case "stop":
                    self.stop()
                case "shows":
                    self.assert_shows(steps.pop(0).text, printed)
                case "stops":
                    self.wait_second_terminal_shows(steps.pop(0).text)
                case _:
                    self.assertEqual(step.kind, "gdb", "a block that this test does not know")

    def wait_second_terminal_shows(self, expected: str) -> None:
        eventually(lambda: self.assert_shows(expected, self.log()))

    def check_debugging_the_installed_operator(self) -> None:
        """The page ends with this. The daemon must leave the webhooks where `kubectl olm dev` points them."""
        flags = '--port "$WEBHOOK_PORT" --cert-dir "$WEBHOOK_CERT_DIR" --detach'
        originals = self.sh(CLIENT_CONFIGS)
        self.sh(f"kubectl olm dev --deployment operators/greeter-controller-manager {flags}")
        self.start("make run", self.webhooks_listen)
        # This has the daemon go through the whole install again.
        self.sh("""
            kubectl -n operators delete deployment/greeter-controller-manager
            kubectl -n operators wait deployment/greeter-controller-manager --for=create --timeout=60s
            kubectl -n operators wait csv/greeter.v0.1.0 --for=jsonpath={.status.phase}=Succeeded --timeout=60s
        """)
        eventually(lambda: self.sh("kubectl apply -k config/samples"))
        patch = """kubectl patch greeting/greeting-sample --type=merge --patch '{"spec": {"foo": "two words"}}'"""
        self.assert_refused(patch, "must not contain spaces")
        self.assertEqual(self.sh(CLIENT_CONFIGS).count(f"https://127.0.0.1:{self.webhook_port}/"), 2)
        self.sh("kubectl olm dev --restore")
        self.assertEqual(self.sh(CLIENT_CONFIGS), originals)
