"""The image's own helm renders a chart, whose hooks run on the node. chart_kills has the whole of the chart's life."""

import hooked


class Charts(hooked.Hooked):
    def test_a_password_outlives_a_failed_upgrade_and_its_rollback(self) -> None:
        self.install_chart()
        self.fail_upgrade("1.0.0", "hello")
        self.uninstall()
