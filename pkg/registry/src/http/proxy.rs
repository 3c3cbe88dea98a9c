//! Which requests go through the proxy that the environment names.
//!
//! The HTTP library reads plain names, addresses and networks in `NO_PROXY`. People write that variable for Go's
//! programs, which also take `*.corp.example` and `host:port`, so those forms are read here.

use hyper_util::client::proxy::matcher::Matcher;
use reqwest::Url;

pub(super) struct Proxies {
    matcher: Matcher,
    no_proxy: String,
}

impl Proxies {
    pub(super) fn from_env() -> Self {
        let no_proxy = std::env::var("NO_PROXY").or_else(|_| std::env::var("no_proxy")).unwrap_or_default();

        Self { matcher: Matcher::from_env(), no_proxy: no_proxy.to_lowercase() }
    }

    #[cfg(test)]
    pub(super) fn for_all_hosts() -> Self {
        Self { matcher: Matcher::builder().all("http://proxy.invalid").build(), no_proxy: String::new() }
    }

    pub(super) fn intercepts(&self, url: &Url) -> bool {
        let is_exempt = self.no_proxy.split(',').any(|entry| exempts(entry.trim(), url));

        !is_exempt && url.as_str().parse().is_ok_and(|uri| self.matcher.intercept(&uri).is_some())
    }
}

/// Whether one entry of `NO_PROXY` covers a URL.
fn exempts(entry: &str, url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default();
    let port = url.port_or_known_default().unwrap_or_default();

    // An entry with another port keeps it, and so matches no host.
    let name = entry.strip_suffix(&format!(":{port}")).unwrap_or(entry);
    let name = name.strip_prefix('*').filter(|domain| domain.starts_with('.')).unwrap_or(name);

    match name {
        "" => false,
        "*" => true,
        _ if name.starts_with('.') => host.ends_with(name),
        _ => host == name || host.ends_with(&format!(".{name}")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn entries_are_read_as_go_reads_them() {
        let cases = [
            ("*.corp.example", "https://registry.corp.example", true),
            ("*.corp.example", "https://corp.example", false),
            ("*.corp.example", "https://notcorp.example", false),
            ("*.corp.example:5000", "https://a.corp.example:5000", true),
            ("corp.example:5000", "https://corp.example:5000", true),
            ("corp.example:5000", "https://a.corp.example:5000", true),
            ("corp.example:5000", "https://corp.example", false),
            ("corp.example:443", "https://corp.example", true),
            ("192.0.2.1:5000", "http://192.0.2.1:5000", true),
            ("[2001:db8::1]:5000", "http://[2001:db8::1]:5000", true),
            ("*", "http://192.0.2.1", true),
            ("", "https://corp.example.", false),
        ];

        for (entry, url, expected) in cases {
            assert_eq!(exempts(entry, &url.parse().unwrap()), expected, "{entry} and {url}");
        }
    }
}
