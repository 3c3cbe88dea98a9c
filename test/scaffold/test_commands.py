"""`kubectl olm init` and `create`: the files that they write, and what they refuse. Nothing is compiled."""

import hashlib
import os
import pty
import subprocess

from desk import Desk

DEMO = "--group operator --version v1 --kind Demo"
API = "kubectl olm create api --resource --controller"
WEBHOOKS = "kubectl olm create webhook --defaulting --programmatic-validation --conversion"
TARGETS = """help manifests generate fmt vet test build run dev docker-build docker-push docker-buildx install uninstall
    deploy undeploy bundle kustomize envtest"""
# Stands in for curl, with no network.
CURL = """#!/bin/sh
while [ $# -gt 0 ]; do
  case $2 in
    */checksums) echo "$PUBLISHED" >"$2" ;;
    */download) printf program >"$2" ;;
  esac
  shift
done
"""


class Commands(Desk):
    def files(self) -> dict[str, bytes | None]:
        """The content of each file in the project, and None for each folder."""
        root = self.path(".")
        return {str(path.relative_to(root)): path.read_bytes() if path.is_file() else None for path in root.rglob("*")}

    def changes(self, before: dict[str, bytes | None]) -> list[str]:
        """The paths that were added, removed or changed."""
        differences = before.items() ^ self.files().items()
        return sorted({name for name, _ in differences})

    def assert_each_is_refused(self, cases: dict[str, str]) -> None:
        before = self.files()
        for script, message in cases.items():
            with self.subTest(script):
                self.assert_refused(script, message)
                self.assertEqual(self.changes(before), [])

    def test_init_refuses_bad_input_and_writes_nothing(self) -> None:
        self.assert_each_is_refused(
            {
                "kubectl olm init --domain Cloud.com": "write it in lower case, like example.com",
                "kubectl olm init --domain cloud..com": "is no domain",
                "kubectl olm init --project-name my_operator": "give --project-name a letter, then",
                f"kubectl olm init --project-name {'a' * 29}": "at most 27",
                "kubectl olm init --project-name build": "--project-name",
                "kubectl olm init --license gpl": "possible values: apache2, none",
                "kubectl olm init --owner $'two\\nlines'": "--owner must be one line",
                f"{API} {DEMO}": "run `kubectl olm init` first",
                f"{WEBHOOKS} {DEMO}": "run `kubectl olm init` first",
            }
        )
        self.path("notes.txt").write_text("mine")
        self.assert_each_is_refused({"kubectl olm init": r"not empty \(it has notes.txt\); run init in a new one"})

    def test_create_refuses_bad_input_and_writes_nothing(self) -> None:
        self.sh(f"kubectl olm init --domain cloud.com && {API} {DEMO}")
        self.assert_each_is_refused(
            {
                "kubectl olm init --domain other.com": "not empty",
                f"{API} --group fleet --version v1 --kind ship": "give --kind Ship",
                f"{API} --group fleet --version v1 --kind Big-Ship": "use at most 59 letters and digits",
                f"{API} --group fleet --version v1 --kind ''": "use at most 59 letters and digits",
                f"{API} --group fleet --version v1 --kind {'S' * 60}": "use at most 59 letters and digits",
                f"{API} --group fleet --version v1 --kind String": "choose another kind",
                f"{API} --group Fleet --version v1 --kind Ship": "use lower-case letters, digits and dashes",
                f"{API} --group ../fleet --version v1 --kind Ship": "use lower-case letters, digits and dashes",
                f"{API} --group fleet --version 1.0 --kind Ship": "write it like v1, v1beta1",
                f"{API} --group fleet --version v1beta --kind Ship": "write it like v1, v1beta1",
                f"{API} --group fleet --version v1 --kind Ship --plural Ships": "use lower-case letters",
                f"{API} --group operator --version v1 --kind Show --plural demoes": "give --plural another",
                f"kubectl olm create api {DEMO}": "give --resource or --resource=false",
                f"kubectl olm create api {DEMO} --resource=false --controller=false": "give --resource, --controller",
                f"kubectl olm create webhook {DEMO}": "--defaulting",
                f"{WEBHOOKS} --group fleet --version v1 --kind Ship": "run `kubectl olm create api` first",
                f"{API} --group operator --version v2 --kind Demo --namespaced=false": "leave out --namespaced",
                f"{WEBHOOKS} --group core --version v1 --kind Pod": "leave out --conversion",
                f"{WEBHOOKS} --group apps --version v1 --kind Pod": "own kinds in that group are in v1: .*Deployment",
                "make dev -o manifests": "Run: kubectl olm create webhook",
            }
        )
        self.edit("tests/cluster/main.rs", "// +scaffold:modules", "")
        lost = r"tests/cluster/main.rs has lost its comment \+scaffold:modules; put it back"
        self.assert_each_is_refused({f"{API} --group fleet --version v1 --kind Ship": lost})

    def test_a_second_run_keeps_every_edit(self) -> None:
        self.sh(f"kubectl olm init --domain cloud.com && {API} {DEMO} && {WEBHOOKS} {DEMO}")
        for name, content in self.files().items():
            if content is not None and name != "PROJECT":
                self.path(name).write_bytes(content + (b"// mine\n" if name.endswith(".rs") else b"# mine\n"))
        self.edit("config/default/kustomization.yaml", "- ../certmanager", "# - ../certmanager")
        edited = self.files()
        self.sh(f"{API} {DEMO} && {WEBHOOKS} {DEMO}")
        self.assertEqual(self.changes(edited), [])

        # Another kind only adds lines.
        self.sh(f"{API} --group fleet --version v1 --kind Ship && {WEBHOOKS} --group fleet --version v1 --kind Ship")
        for name, content in edited.items():
            if content is not None:
                # Each search goes on from the last, so the old lines must also keep their order.
                lines = iter(self.path(name).read_bytes().splitlines())
                self.assertTrue(all(line in lines for line in content.splitlines()), name)
        self.assertEqual(self.path("config/default/kustomization.yaml").read_text().count("- ../webhook"), 1)

    def test_scopes_and_built_in_kinds_reach_the_code(self) -> None:
        deployment = "--group apps --version v1 --kind Deployment"
        self.sh(f"""
            kubectl olm init
            {API} {DEMO} --namespaced=false
            {API} --group operator --version v2 --kind Demo
            kubectl olm create api {deployment} --resource=false --controller
            kubectl olm create webhook --group networking.k8s.io --version v1 --kind Ingress --defaulting
        """)
        for version in ("v1", "v2"):
            self.assertNotIn("namespaced", self.path(f"src/api/operator_{version}_demo.rs").read_text())
        self.assertIn('"apiGroups": ["apps"]', self.path("src/controller/apps_v1_deployment.rs").read_text())
        webhook = self.path("src/webhook/networking_v1_ingress_defaulting.rs").read_text()
        self.assertIn("k8s_openapi::api::networking::v1::Ingress", webhook)
        self.assert_each_is_refused({f"{API} {deployment}": "give --resource=false, or another group"})

    def test_a_project_of_the_first_layout_is_given_commands_that_make_it_anew(self) -> None:
        self.sh(f"""kubectl olm init --owner "O'Neill" && {API} {DEMO} && {WEBHOOKS} {DEMO}""")
        project = self.path("PROJECT").read_text()
        self.edit("PROJECT", "operatorframework.io/v2", "operatorframework.io/v1")
        self.assert_each_is_refused({f"{WEBHOOKS} {DEMO}": "made by an earlier release"})

        advice = self.attempt(f"{API} {DEMO}").stderr.splitlines()
        commands = [line for line in advice if line.lstrip().startswith("kubectl olm")]
        self.sh("\n".join(["mkdir ../anew && cd ../anew", *commands]))
        self.assertEqual(self.path("PROJECT").read_text(), project)

    def test_a_group_that_ends_another_groups_name_gets_its_own_rights(self) -> None:
        self.sh("kubectl olm init")
        for group in ("webapps", "apps"):
            self.sh(f"{API} --group {group} --version v1 --kind Site")
        self.assertEqual(self.path("src/controller/mod.rs").read_text().count("apps_v1_site::rules()"), 2)

    def test_create_api_asks_on_a_terminal(self) -> None:
        self.sh("kubectl olm init")
        keyboard, terminal = pty.openpty()
        for end in (keyboard, terminal):
            self.addCleanup(os.close, end)
        os.write(keyboard, b"y\nn\n")
        command = [os.environ["OLM_CLIENT"], "create", "api", *DEMO.split()]
        streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal}
        subprocess.run(command, cwd=self.path("."), check=True, timeout=60, **streams)
        self.assertRegex(os.read(keyboard, 4096).decode(), r"(?s)Create Resource \[y/N\].*Create Controller \[y/N\]")
        self.assertIn('plural = "demoes"', self.path("src/api/operator_v1_demo.rs").read_text())
        self.assertFalse(self.path("src/controller/operator_v1_demo.rs").exists())

    def test_init_takes_a_new_repository_and_its_flags(self) -> None:
        self.sh("git init --quiet && kubectl olm init --project-name my-operator --owner 'A & B'")
        self.assertRegex(self.path("src/main.rs").read_text(), r"^// Copyright \d{4} A & B\n// SPDX.*Apache-2.0\n")
        self.assertIn('name = "my-operator"', self.path("Cargo.toml").read_text())
        listed = {line.split()[0] for line in self.sh("make help").splitlines() if line.startswith("  ")}
        self.assertEqual(set(TARGETS.split()) - listed, set())

        self.sh("mkdir ../unlicensed && cd ../unlicensed && kubectl olm init --license none")
        self.assertNotIn("Copyright", self.path("src/main.rs").read_text())

    def test_a_download_is_kept_only_if_its_checksum_is_the_published_one(self) -> None:
        self.sh("kubectl olm init")
        curl = self.root / "bin/curl"
        curl.write_text(CURL)
        curl.chmod(0o755)
        self.assert_refused(f"PUBLISHED={'0' * 64} make bin/kubectl", "has the SHA-256")
        self.assertEqual(list(self.path("bin").iterdir()), [])
        self.sh(f"PUBLISHED={hashlib.sha256(b'program').hexdigest()} make bin/kubectl && test -x bin/kubectl")
        self.assertEqual(self.path("bin/kubectl").read_text(), "program")
