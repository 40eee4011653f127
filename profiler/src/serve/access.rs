//! Who may read: the holder of the token, from our own page or from the stock viewer.

use std::net::IpAddr;

use axum::http::header::{HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderMap, StatusCode};
use subtle::ConstantTimeEq;

use super::ServeError;
use crate::text;

pub struct Access {
    token: Option<String>,
    is_loopback: bool,
    host_name: String,
}

pub type Refusal = (StatusCode, &'static str);

pub fn choose_token() -> Result<String, ServeError> {
    let Some(given) = std::env::var_os("RPROF_TOKEN").filter(|it| !it.is_empty()) else {
        let mut bytes = [0; 16];
        getrandom::fill(&mut bytes).map_err(|cause| ServeError::Start(cause.into()))?;
        return Ok(text::hex(&bytes));
    };
    let is_plain = |token: &String| {
        token.len() <= 256
            && token.bytes().all(|it| it.is_ascii_alphanumeric() || b"-_".contains(&it))
    };
    given.into_string().ok().filter(is_plain).ok_or(ServeError::BadToken)
}

impl Access {
    pub fn new(token: Option<String>, address: IpAddr) -> Self {
        let host_name = crate::system::host_name();
        Self { token, is_loopback: address.is_loopback(), host_name }
    }

    pub fn has_token(&self) -> bool {
        self.token.is_some()
    }

    /// Where the page is.
    pub fn root(&self) -> String {
        self.token.as_ref().map_or("/".into(), |token| format!("/{token}/"))
    }

    /// Returns the path after the token, which is empty or starts with `/`.
    pub fn admit<'a>(&self, path: &'a str, headers: &HeaderMap) -> Result<&'a str, Refusal> {
        let host = headers.get(HOST).and_then(|it| it.to_str().ok()).unwrap_or_default();
        if !self.is_own(host) {
            return Err((
                StatusCode::FORBIDDEN,
                "rprof answers only to this machine's own address or name",
            ));
        }
        let route = match &self.token {
            None => path,
            Some(token) => {
                let path = path.strip_prefix('/').unwrap_or_default();
                let (given, route) = path.split_at(path.find('/').unwrap_or(path.len()));
                if !bool::from(given.as_bytes().ct_eq(token.as_bytes())) {
                    return Err((
                        StatusCode::FORBIDDEN,
                        "open the whole URL that rprof printed, with its token",
                    ));
                }
                route
            }
        };
        let is_trusted = |origin: &[u8]| match origin {
            // The stock viewer, opened from disk.
            b"null" | b"file://" => route == "/rmt",
            _ => origin.strip_prefix(b"http://") == Some(host.as_bytes()),
        };
        if headers.get_all(ORIGIN).iter().all(|origin| is_trusted(origin.as_bytes())) {
            Ok(route)
        } else {
            Err((StatusCode::FORBIDDEN, "other web pages may not read from rprof"))
        }
    }

    /// Any other name may be an attacker's, pointed at this address. The port is free, for tunnels.
    fn is_own(&self, host: &str) -> bool {
        let Some(authority) = host.parse::<Authority>().ok().filter(|_| !host.contains('@')) else {
            return false;
        };
        let name = authority.host();
        match name.trim_matches(['[', ']']).parse::<IpAddr>() {
            Ok(address) => address.is_loopback() || !self.is_loopback,
            Err(_) => {
                name.eq_ignore_ascii_case("localhost")
                    || !self.is_loopback && name.eq_ignore_ascii_case(&self.host_name)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admit(bound: &str, path: &str, host: &str, origin: Option<&str>) -> Option<String> {
        let mut headers = HeaderMap::new();
        headers.insert(HOST, host.parse().unwrap());
        headers.extend(origin.map(|origin| (ORIGIN, origin.parse().unwrap())));
        let access = Access::new(Some("key".into()), bound.parse().unwrap());
        access.admit(path, &headers).ok().map(Into::into)
    }

    #[test]
    fn the_token_is_the_whole_first_element() {
        let route = |path| admit("127.0.0.1", path, "localhost:1", None);
        assert_eq!([route("/key/rmt"), route("/key")], [Some("/rmt".into()), Some("".into())]);
        assert!(
            ["/", "/ke/", "/keys/", "//key/", "/rmt", "*"].iter().all(|it| route(it).is_none())
        );
    }

    #[test]
    fn a_name_that_is_not_ours_is_refused_wherever_we_listen() {
        let is_admitted = |bound, host| admit(bound, "/key/", host, None).is_some();
        assert!(["127.0.0.1:9", "[::1]:9", "LOCALHOST"].iter().all(|it| is_admitted("::1", it)));
        assert!(is_admitted("0.0.0.0", "192.0.2.7:9") && !is_admitted("127.0.0.1", "192.0.2.7:9"));
        for host in ["evil.example:9", "127.0.0.1.evil.example", "a@localhost", ""] {
            assert!(!is_admitted("127.0.0.1", host) && !is_admitted("0.0.0.0", host), "{host}");
        }
    }

    #[test]
    fn only_the_stream_is_open_to_a_page_on_disk() {
        let is_admitted = |path, origin| admit("::1", path, "localhost:9", Some(origin)).is_some();
        assert!(is_admitted("/key/rmt", "null") && is_admitted("/key/save", "http://localhost:9"));
        assert!(
            !is_admitted("/key/save", "null") && !is_admitted("/key/rmt", "http://localhost:8")
        );
    }
}
