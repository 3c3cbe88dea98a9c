"""The image's own helm renders a chart, whose hooks run on the node. chart_kills has the whole of the chart's life."""

import hooked
from installation import client


class Charts(hooked.Hooked):
    def test_a_password_outlives_a_failed_upgrade_and_its_rollback(self) -> None:
        self.install_chart()
        self.fail_upgrade("1.0.0", "hello")

        # Each Job takes seconds, so the delete hooks are left to the long test.
        client(f"uninstall {hooked.NAME} --no-hooks --yes")
        self.assert_ran()
