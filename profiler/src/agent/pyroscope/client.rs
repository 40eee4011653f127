//! One attempt to send a request, over the Connect protocol, and what to make of the answer.

use std::fs;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use ureq::http::{HeaderValue, Uri};
use ureq::tls::{PemItem, RootCerts, TlsConfig, parse_pem};

use crate::system::http;
use crate::text;

const PROCEDURE: &str = "/push.v1.PusherService/Push";
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REASON_CHARS: usize = 300;
/// Pyroscope answers once a profile is in its object store, which can take a second.
pub const PARALLEL_REQUESTS: usize = 16;

/// A file is read for each request, so that it can be replaced.
pub enum Login {
    None,
    /// `USER:PASSWORD`.
    Basic(String),
    BasicFile(PathBuf),
    Bearer(String),
    BearerFile(PathBuf),
}

/// None of them repeats a secret, or an address that may hold one.
#[derive(Debug, thiserror::Error)]
pub enum ClientError {
    #[error("--push takes an address such as http://localhost:4040, with no query")]
    NotAnAddress,
    #[error(
        "any user can read credentials in --push; give --basic-file, or RPROF_PUSH_USER and RPROF_PUSH_PASSWORD"
    )]
    LoginInAddress,
    #[error("a tenant has up to 150 letters, digits and any of ! - _ . * ' ( )")]
    BadTenant,
    #[error("cannot read {}: {cause}", path.display())]
    File { path: PathBuf, cause: String },
    #[error("the credentials must be {0}, on one line")]
    BadLogin(&'static str),
}

pub enum Answer {
    Accepted,
    /// The same request would be refused again.
    Refused(String),
    /// With why, and how long the server asks to be left alone.
    Later(String, Option<Duration>),
}

pub struct Client {
    agent: ureq::Agent,
    address: String,
    is_private: bool,
    tenant: Option<String>,
    login: Login,
}

fn read(path: &Path) -> Result<String, ClientError> {
    let text = fs::read_to_string(path)
        .map_err(|it| ClientError::File { path: path.into(), cause: it.to_string() })?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

impl Login {
    /// The header, and every form of the secret that a server might repeat.
    fn header(&self) -> Result<Option<(HeaderValue, [String; 2])>, ClientError> {
        let text = match self {
            Self::None => return Ok(None),
            Self::Basic(text) | Self::Bearer(text) => text.clone(),
            Self::BasicFile(path) | Self::BearerFile(path) => read(path)?,
        };
        let (text, is_basic) = (text.trim(), matches!(self, Self::Basic(_) | Self::BasicFile(_)));
        let parts = match is_basic {
            true => {
                text.split_once(':').map(|(_, password)| ("Basic", BASE64.encode(text), password))
            }
            false => Some(("Bearer", text.into(), text)),
        };
        let header = parts.filter(|it| !it.2.is_empty() && !text.contains(char::is_control));
        let header = header.and_then(|(scheme, sent, secret)| {
            Some((HeaderValue::from_str(&format!("{scheme} {sent}")).ok()?, [sent, secret.into()]))
        });
        header.map(Some).ok_or(ClientError::BadLogin(if is_basic {
            "USER:PASSWORD"
        } else {
            "a token"
        }))
    }
}

impl Client {
    pub fn new(
        url: &str,
        tenant: Option<String>,
        login: Login,
        ca_file: Option<&Path>,
    ) -> Result<Self, ClientError> {
        if url.contains('@') {
            return Err(ClientError::LoginInAddress);
        }
        let address = url.trim().trim_end_matches('/').trim_end_matches(PROCEDURE).to_owned();
        let is_plain = |it: &Uri| {
            matches!(it.scheme_str(), Some("http" | "https")) && !address.contains(['?', '#'])
        };
        let uri = address.parse::<Uri>().ok().filter(is_plain).ok_or(ClientError::NotAnAddress)?;
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let is_local =
            host == "localhost" || host.parse::<IpAddr>().is_ok_and(|it| it.is_loopback());
        let is_tenant = |it: &String| {
            (1..=150).contains(&it.len())
                && it.chars().all(|it| it.is_ascii_alphanumeric() || "!-_.*'()".contains(it))
        };
        if !tenant.iter().all(is_tenant) {
            return Err(ClientError::BadTenant);
        }
        login.header()?;

        // A redirect could lead the credentials anywhere.
        let mut config = http::client(TIMEOUT)
            .timeout_global(Some(TIMEOUT))
            .http_status_as_error(false)
            .max_redirects(0)
            .max_idle_connections(PARALLEL_REQUESTS)
            .max_idle_connections_per_host(PARALLEL_REQUESTS)
            .input_buffer_size(16 << 10)
            .output_buffer_size(16 << 10);
        if is_local {
            config = config.proxy(None);
        }
        if let Some(path) = ca_file {
            let pem = read(path)?;
            let certificates =
                Vec::from_iter(parse_pem(pem.as_bytes()).filter_map(|item| match item {
                    Ok(PemItem::Certificate(it)) => Some(it),
                    _ => None,
                }));
            if certificates.is_empty() {
                return Err(ClientError::File {
                    path: path.into(),
                    cause: "it has no certificate in PEM".into(),
                });
            }
            config = config
                .tls_config(TlsConfig::builder().root_certs(RootCerts::from(certificates)).build());
        }
        let is_private = is_local || uri.scheme_str() == Some("https");
        Ok(Self { agent: config.build().new_agent(), address, is_private, tenant, login })
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    pub fn exposes_login(&self) -> bool {
        !self.is_private && !matches!(self.login, Login::None)
    }

    pub fn send(&self, body: &[u8]) -> Answer {
        let (authorization, secrets) = match self.login.header() {
            Ok(login) => login.unzip(),
            Err(cause) => return Answer::Later(cause.to_string(), None),
        };
        let mut request = self.agent.post(format!("{}{PROCEDURE}", self.address));
        request = request.content_type("application/proto").header("Connect-Protocol-Version", "1");
        if let Some(tenant) = &self.tenant {
            request = request.header("X-Scope-OrgID", tenant);
        }
        if let Some(authorization) = authorization {
            request = request.header("Authorization", authorization);
        }
        let mut response = match request.send(body) {
            Ok(response) => response,
            Err(cause) => return Answer::Later(cause.to_string(), None),
        };
        let wait = response
            .headers()
            .get("Retry-After")
            .and_then(|it| it.to_str().ok()?.trim().parse().ok());
        let (status, is_page) =
            (response.status(), response.body().mime_type() == Some("text/html"));
        let said = response
            .body_mut()
            .with_config()
            .limit(1 << 16)
            .lossy_utf8(true)
            .read_to_string()
            .unwrap_or_default();
        let json = serde_json::from_str::<serde_json::Value>(&said).unwrap_or_default();
        let said =
            if is_page { "a web page" } else { json["message"].as_str().unwrap_or(said.trim()) };
        let said = secrets
            .iter()
            .flatten()
            .fold(said.to_owned(), |said, secret| said.replace(secret, "[secret]"));
        let reason = format!("{status}: {}", text::shortened(&said, MAX_REASON_CHARS));
        match status.as_u16() {
            200..300 if !is_page => Answer::Accepted,
            400 | 413 | 422 => Answer::Refused(reason),
            // Also a wrong address or login, which someone may yet put right.
            _ => Answer::Later(reason, wait.map(Duration::from_secs)),
        }
    }
}
