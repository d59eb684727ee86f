//! Keeps web pages out. A page can send requests to loopback, and by pointing its own name there
//! it could read the answers too.

use http::uri::Authority;
use http::{HeaderMap, header};

use crate::Settings;

#[derive(Default)]
pub(super) struct Hosts {
    is_on_loopback: bool,
    /// The names by which people reach deja, through a proxy perhaps.
    names: Vec<String>,
}

impl Hosts {
    pub(super) fn new(settings: &Settings, is_on_loopback: bool) -> Self {
        let public = reqwest::Url::parse(&settings.act.public_url)
            .ok()
            .and_then(|url| url.host_str().map(str::to_owned));
        Self {
            is_on_loopback,
            names: settings.access.hosts.iter().cloned().chain(public).collect(),
        }
    }

    fn is_named(&self, authority: &Authority) -> bool {
        self.names.iter().any(|name| name.eq_ignore_ascii_case(authority.host()))
    }

    pub(super) fn check(&self, headers: &HeaderMap) -> Result<(), String> {
        let text = |name| headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()));
        let (host, origin) = (text(header::HOST), text(header::ORIGIN));
        let authority = host.as_ref().and_then(|host| host.parse::<Authority>().ok());

        let is_loopback = |authority: &Authority| {
            let address = authority.host().trim_matches(['[', ']']).parse::<std::net::IpAddr>();
            authority.host().eq_ignore_ascii_case("localhost")
                || address.is_ok_and(|address| address.is_loopback())
        };
        let is_known = authority
            .as_ref()
            .is_some_and(|authority| is_loopback(authority) || self.is_named(authority));
        if let Some(host) = host.filter(|_| self.is_on_loopback && !is_known) {
            return Err(format!(
                "deja does not answer to the name {:?}; add it to access.hosts",
                deja_model::clip(&host, 100)
            ));
        }

        let Some(origin) = origin else { return Ok(()) };
        match origin.split_once("://").and_then(|(_, page)| page.parse::<Authority>().ok()) {
            Some(page) if Some(&page) == authority.as_ref() || self.is_named(&page) => Ok(()),
            _ => Err("deja does not answer the pages of other sites".to_owned()),
        }
    }
}
