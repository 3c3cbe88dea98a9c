//! The real Distribution registry, on loopback and by plain HTTP. It has no referrers API.

use std::net::TcpStream;
use std::process::{Child, Command};

use serde_json::json;

use crate::process::{Group, free_port, kill};
use crate::waiting::eventually;

const PROGRAM: &str = "docker-registry";

pub struct Distribution {
    /// With its port.
    pub host: String,
    server: Child,
    _group: Group,
}

impl Distribution {
    pub fn start() -> Self {
        let group = Group::new();
        let host = format!("127.0.0.1:{}", free_port());

        let configuration = json!({
            "version": "0.1",
            "http": {"addr": host},
            "storage": {"filesystem": {"rootdirectory": group.folder.join("storage")}},
        });
        std::fs::write(group.folder.join("registry.yaml"), configuration.to_string()).expect("a configuration");

        let server = group.spawn(PROGRAM, Command::new(PROGRAM).args(["serve", "registry.yaml"]));
        eventually(|| TcpStream::connect(&host).map_err(|error| format!("{error}: {}", group.log_tail(PROGRAM))));

        Self { host, server, _group: group }
    }
}

impl Drop for Distribution {
    fn drop(&mut self) {
        kill(&mut self.server);
    }
}
