"""Who may read /metrics through the metrics Service."""

from cluster import kubectl, service_ip
from installation import Installed, create_namespace
from support.connections import Response, http_get
from support.waiting import eventually


def scrape(token: str | None = None) -> Response:
    host = service_ip("olm", "olm-controller-manager-metrics")
    return eventually(lambda: http_get(host, 10261, "/metrics", tls=True, token=token))


def token_of_new_account(name: str) -> str:
    create_namespace(name)
    kubectl(f"-n {name} create serviceaccount {name}")
    return kubectl(f"-n {name} create token {name}").strip()


class Metrics(Installed):
    def test_refuses_an_anonymous_caller(self) -> None:
        self.assertEqual(scrape().status, 403)

    def test_refuses_a_token_that_the_cluster_did_not_issue(self) -> None:
        self.assertEqual(scrape("not-a-token").status, 401)

    def test_refuses_an_account_without_the_role(self) -> None:
        self.assertEqual(scrape(token_of_new_account("bystander")).status, 403)

    def test_serves_an_account_with_the_shipped_role(self) -> None:
        token = token_of_new_account("scraper")
        role = "olm-controller-manager:metrics-reader"
        kubectl(f"create clusterrolebinding scraper --clusterrole={role} --serviceaccount=scraper:scraper")
        self.addCleanup(kubectl, "delete clusterrolebinding scraper")

        def reports_a_leader() -> None:
            status, body = scrape(token)
            self.assertEqual(status, 200, body)
            self.assertRegex(body, r"(?m)^leader_election_master_status\{.*\} 1(\.0)?$")

        eventually(reports_a_leader)
