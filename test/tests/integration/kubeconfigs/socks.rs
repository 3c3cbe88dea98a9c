//! A SOCKS 5 proxy for the user `user` with the password `p@ss`. It leads to one server, whichever is asked for.

use std::{io, net::SocketAddr};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt, copy_bidirectional},
    net::TcpStream,
};

const USE_PASSWORD: [u8; 2] = [5, 2];
const LOGIN_ACCEPTED: [u8; 2] = [1, 0];
const LOGIN_REFUSED: [u8; 2] = [1, 1];
const CONNECTED: [u8; 10] = [5, 0, 0, 1, 0, 0, 0, 0, 0, 0];
/// The length of a request for an IPv4 address.
const REQUEST_LENGTH: usize = 10;

/// Returns the proxy's address.
pub fn start(server: SocketAddr) -> SocketAddr {
    let (listener, address) = olm_test::listen();

    olm_test::block_on(async {
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(serve(client, server));
            }
        });
    });
    address
}

async fn serve(mut client: TcpStream, server: SocketAddr) -> io::Result<()> {
    let _version = client.read_u8().await?;
    let _methods = read_field(&mut client).await?;
    client.write_all(&USE_PASSWORD).await?;

    let _version = client.read_u8().await?;
    let user = read_field(&mut client).await?;
    let password = read_field(&mut client).await?;
    if user != b"user" || password != b"p@ss" {
        return client.write_all(&LOGIN_REFUSED).await;
    }
    client.write_all(&LOGIN_ACCEPTED).await?;

    client.read_exact(&mut [0; REQUEST_LENGTH]).await?;
    client.write_all(&CONNECTED).await?;

    copy_bidirectional(&mut client, &mut TcpStream::connect(server).await?).await?;
    Ok(())
}

/// Reads bytes that follow their length.
async fn read_field(client: &mut TcpStream) -> io::Result<Vec<u8>> {
    let mut field = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut field).await?;
    Ok(field)
}
