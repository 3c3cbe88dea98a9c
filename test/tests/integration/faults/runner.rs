//! Runs a scenario with no faults and then with each fault, and compares what the runs leave.

use olm_test::proxy::{Fault, Proxy};
use olm_test::{ControlPlane, free_port};

use super::end_state::EndState;
use super::scenarios::Scenario;

#[derive(Clone, Copy)]
pub struct Injection {
    pub fault: Fault,
    /// Decides which requests a random fault strikes.
    pub seed: u64,
}

impl Injection {
    const NONE: Self = Self { fault: Fault::None, seed: 0 };

    /// Kills the daemon once in so many writes.
    pub fn kill_every(writes: usize) -> Self {
        Self { fault: Fault::Kill(writes), seed: 0 }
    }
}

struct Runner<'a> {
    cluster: &'a ControlPlane,
    proxy: Proxy,
    daemon_flags: &'a [&'a str],
    scenario: Scenario,
}

impl Runner<'_> {
    /// Runs the scenario with no faults, and returns the state that every other run must reach.
    fn run_clean(&self, name: &str) -> EndState {
        self.proxy.supervise(self.cluster, self.daemon_flags, || {
            self.play(name, Injection::NONE);

            let state = EndState::when_settled(self.cluster, name);
            assert!(state.has_widget(), "{name} lost its Widget");
            self.proxy.wait_quiet();
            state
        })
    }

    fn run_with_faults(&self, name: &str, injection: Injection, expected: &EndState) {
        self.proxy.supervise(self.cluster, self.daemon_flags, || {
            self.play(name, injection);

            expected.wait_reached_by(self.cluster, name);
            self.proxy.wait_quiet();
        });
    }

    /// Plays the scenario, and stops the faults when the daemon has nothing more to write.
    fn play(&self, name: &str, Injection { fault, seed }: Injection) {
        let begin_faults = || {
            self.proxy.wait_quiet();
            self.proxy.inject(fault, seed);
        };
        (self.scenario)(self.cluster, name, &begin_faults);
        self.proxy.wait_quiet();

        let injected = self.proxy.inject(Fault::None, 0);
        println!("{name}: {fault:?} with seed {seed}: {injected} faults");
        assert_eq!(injected > 0, fault != Fault::None);
    }

    fn assert_restart_writes_nothing(&self, name: &str) {
        let writes_so_far = self.proxy.writes().len();

        self.proxy.supervise(self.cluster, self.daemon_flags, || {
            self.cluster.wait_packages();
            self.proxy.wait_quiet();
        });

        assert_eq!(self.proxy.writes()[writes_so_far..], [""; 0], "a restart after {name}");
    }
}

/// Runs a scenario clean, and then under each injection. The runs are named `<prefix>00`, `<prefix>01` and so on.
pub fn assert_survives(cluster: &ControlPlane, prefix: &str, scenario: Scenario, injections: &[Injection]) {
    let proxy = Proxy::start(cluster);
    // The ports are fixed, or else each restart would rightly write the new ones to the cluster.
    let daemon_flags = [
        "--advertise-address=127.0.0.1",
        "--controllers=*,-demo",
        &format!("--package-server-port={}", free_port()),
        &format!("--catalog-server-port={}", free_port()),
    ];
    let runner = Runner { cluster, proxy, daemon_flags: &daemon_flags, scenario };

    let clean_name = format!("{prefix}00");
    let clean_state = runner.run_clean(&clean_name);
    runner.assert_restart_writes_nothing(&clean_name);

    for (index, injection) in injections.iter().enumerate() {
        let name = format!("{prefix}{:02}", index + 1);
        runner.run_with_faults(&name, *injection, &clean_state);
        runner.assert_restart_writes_nothing(&name);
    }
}
