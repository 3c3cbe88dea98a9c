//! Lets several servers share a port, since the firewall of a managed control plane may leave only one open.
//!
//! The API server asks a webhook for `SERVICE.NAMESPACE.svc` in its handshake, and that name chooses the certificate
//! and the routes. When it checks that an aggregated API is available, it asks for no name.

use std::{
    collections::HashMap,
    net::{IpAddr, SocketAddr},
    sync::Arc,
};

use anyhow::Result;
use axum::Router;
use parking_lot::{Mutex, RwLock};

use super::{Options, Server};
use crate::tls::Picker;

/// What is served behind one Service.
pub struct Site {
    /// The Service's name, or `None` for the site that answers whatever no other does. A site that has a port to
    /// itself answers every name.
    pub service: Option<String>,
    pub picker: Picker,
    pub router: Router,
}

#[derive(Clone, Default)]
struct Sites(Arc<RwLock<Vec<Arc<Site>>>>);

impl Sites {
    fn find(&self, server_name: Option<&str>) -> Option<Arc<Site>> {
        let service = server_name.and_then(|name| name.split('.').next());
        let sites = self.0.read();

        let named = sites.iter().find(|site| site.service.as_deref() == service);
        let fallback = sites.iter().find(|site| site.service.is_none());

        named.or(fallback).or(sites.first()).cloned()
    }
}

pub struct Ports {
    options: Options,
    open: Mutex<HashMap<SocketAddr, Sites>>,
}

impl Ports {
    pub(crate) fn new(options: Options) -> Self {
        Self { options, open: Mutex::default() }
    }

    /// Serves a site in the background. It opens the port, unless another site has.
    pub fn serve(&self, address: IpAddr, port: u16, site: Site) -> Result<()> {
        // This builds each route once, and not for every request.
        let site = Arc::new(Site { router: site.router.with_state(()), ..site });
        let socket = SocketAddr::new(address, port);

        let mut open = self.open.lock();
        if let Some(sites) = open.get(&socket) {
            sites.0.write().push(site);
            return Ok(());
        }

        let sites = Sites(Arc::new(RwLock::new(vec![site])));
        let server = Server::bind(&self.options, address, port, picker(sites.clone()))?;
        open.insert(socket, sites.clone());

        tokio::spawn(server.serve_by_name(Arc::new(move |name| Some(sites.find(name)?.router.clone()))));
        Ok(())
    }
}

fn picker(sites: Sites) -> Picker {
    Box::new(move |name| (sites.find(name)?.picker)(name))
}
