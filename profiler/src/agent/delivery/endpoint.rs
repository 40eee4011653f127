//! An address that takes profiles over HTTP, and what it answers.

use std::fs;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use ureq::http::{HeaderMap, StatusCode, Uri};
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig, parse_pem};

use super::PARALLEL_REQUESTS;
use crate::system::http;
use crate::text;

const MAX_REASON_CHARS: usize = 300;
const MAX_REPLY_BYTES: u64 = 1 << 16;

/// None of them repeats a secret, or an address that may hold one.
#[derive(Debug, thiserror::Error)]
pub enum SettingError {
    #[error("{0} takes an address such as {1}, with no query")]
    NotAnAddress(&'static str, &'static str),
    #[error("any user can read credentials in {0}; give {1}")]
    LoginInAddress(&'static str, &'static str),
    #[error("cannot read {}: {cause}", path.display())]
    File { path: PathBuf, cause: String },
    /// What a setting must be.
    #[error("{0}")]
    Invalid(String),
}

/// Files in PEM.
#[derive(Default)]
pub struct Tls {
    /// The certificates to trust in place of the system's.
    pub authorities: Option<PathBuf>,
    /// The agent's own certificate and key.
    pub identity: Option<[PathBuf; 2]>,
}

pub struct Endpoint {
    agent: ureq::Agent,
    url: String,
    /// What is sent does not cross a network in the clear.
    pub is_private: bool,
}

pub struct Reply {
    pub status: StatusCode,
    /// It is a web page, so whatever answered is no store.
    pub is_page: bool,
    pub retry_after: Option<Duration>,
    pub body: Vec<u8>,
}

pub fn read_setting(path: &Path) -> Result<String, SettingError> {
    let text = fs::read_to_string(path)
        .map_err(|it| SettingError::File { path: path.into(), cause: it.to_string() })?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

fn lacks(path: &Path, what: &str) -> SettingError {
    SettingError::File { path: path.into(), cause: format!("it has no {what} in PEM") }
}

fn certificates(path: &Path) -> Result<Vec<Certificate<'static>>, SettingError> {
    let all =
        Vec::from_iter(parse_pem(read_setting(path)?.as_bytes()).filter_map(|item| match item {
            Ok(PemItem::Certificate(it)) => Some(it),
            _ => None,
        }));
    if all.is_empty() { Err(lacks(path, "certificate")) } else { Ok(all) }
}

impl Tls {
    fn config(&self) -> Result<TlsConfig, SettingError> {
        let roots = self.authorities.as_deref().map(certificates).transpose()?;
        let identity = self.identity.as_ref().map(|[certificate, key]| {
            let secret = PrivateKey::from_pem(read_setting(key)?.as_bytes());
            Ok(ClientCert::new_with_certs(
                &certificates(certificate)?,
                secret.map_err(|_| lacks(key, "key"))?,
            ))
        });
        let roots = roots.map_or(RootCerts::PlatformVerifier, RootCerts::from);
        Ok(TlsConfig::builder().root_certs(roots).client_cert(identity.transpose()?).build())
    }
}

impl Endpoint {
    /// `Ok(None)` unless `url` is an address for HTTP or HTTPS with no query.
    pub fn new(url: String, timeout: Duration, tls: &Tls) -> Result<Option<Self>, SettingError> {
        let is_plain = |it: &Uri| {
            matches!(it.scheme_str(), Some("http" | "https")) && !url.contains(['?', '#'])
        };
        let Some(uri) = url.parse::<Uri>().ok().filter(is_plain) else { return Ok(None) };
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let is_local =
            host == "localhost" || host.parse::<IpAddr>().is_ok_and(|it| it.is_loopback());
        // A redirect could lead the credentials anywhere.
        let mut config = http::client(timeout)
            .tls_config(tls.config()?)
            .timeout_global(Some(timeout))
            .http_status_as_error(false)
            .max_redirects(0)
            .max_idle_connections(PARALLEL_REQUESTS)
            .max_idle_connections_per_host(PARALLEL_REQUESTS)
            .input_buffer_size(16 << 10)
            .output_buffer_size(16 << 10);
        if is_local {
            config = config.proxy(None);
        }
        let is_private = is_local || uri.scheme_str() == Some("https");
        Ok(Some(Self { agent: config.build().new_agent(), url, is_private }))
    }

    pub fn url(&self) -> &str {
        &self.url
    }

    pub fn post(&self, headers: &HeaderMap, body: &[u8]) -> Result<Reply, ureq::Error> {
        let request = self.agent.post(&self.url);
        let request =
            headers.iter().fold(request, |request, (name, value)| request.header(name, value));
        let mut response = request.send(body)?;
        let retry_after = response.headers().get("Retry-After").and_then(|it| it.to_str().ok());
        Ok(Reply {
            status: response.status(),
            retry_after: retry_after.and_then(pause_until),
            is_page: response.body().mime_type() == Some("text/html"),
            body: response
                .body_mut()
                .with_config()
                .limit(MAX_REPLY_BYTES)
                .read_to_vec()
                .unwrap_or_default(),
        })
    }
}

/// `Retry-After` is in seconds, or is a date.
fn pause_until(text: &str) -> Option<Duration> {
    text.trim().parse().map(Duration::from_secs).ok().or_else(|| {
        let date = chrono::DateTime::parse_from_rfc2822(text.trim()).ok()?;
        SystemTime::from(date).duration_since(SystemTime::now()).ok()
    })
}

impl Reply {
    /// The status, and the server's `message` or else all that it said, less any of `secrets`.
    pub fn reason(&self, message: Option<&str>, secrets: &[String]) -> String {
        let whole = String::from_utf8_lossy(&self.body);
        let said = if self.is_page { "a web page" } else { message.unwrap_or(whole.trim()) };
        let said = secrets.iter().fold(said.to_owned(), |said, it| said.replace(it, "[secret]"));
        format!("{}: {}", self.status, text::shortened(&said, MAX_REASON_CHARS))
    }
}
