//! A TCP relay on loopback, which can go silent: it then keeps its connections open and passes nothing on.

use std::net::{Ipv4Addr, SocketAddr};

use olm_test::block_on;
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::watch,
};

pub struct Relay {
    is_silent: watch::Sender<bool>,
}

impl Relay {
    /// Relays a port of 127.0.0.1 until the process ends.
    pub fn start(port: u16, target: SocketAddr) -> Self {
        let is_silent = watch::Sender::new(false);

        block_on(async {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await.unwrap();
            tokio::spawn(accept(listener, target, is_silent.clone()));
        });
        Self { is_silent }
    }

    pub fn go_silent(&self) {
        self.is_silent.send_replace(true);
    }

    /// Relays new connections again. Those that went silent stay so.
    pub fn recover(&self) {
        self.is_silent.send_replace(false);
    }
}

async fn accept(listener: TcpListener, target: SocketAddr, is_silent: watch::Sender<bool>) {
    while let Ok((client, _)) = listener.accept().await {
        tokio::spawn(relay(client, target, is_silent.subscribe()));
    }
}

async fn relay(mut client: TcpStream, target: SocketAddr, mut is_silent: watch::Receiver<bool>) {
    let Ok(mut server) = TcpStream::connect(target).await else {
        return;
    };

    tokio::select! {
        biased;
        _ = is_silent.wait_for(|is_silent| *is_silent) => {}
        _ = copy_bidirectional(&mut client, &mut server) => return,
    }
    std::future::pending().await
}
