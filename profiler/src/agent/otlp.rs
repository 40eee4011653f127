//! OpenTelemetry's profiles signal over HTTP, with its exporters' variables and its rules for
//! trying again.

use std::env;
use std::io::Read;
use std::path::PathBuf;
use std::time::Duration;

use flate2::Compression;
use flate2::bufread::GzEncoder;
use percent_encoding::percent_decode_str;
use ureq::http::{HeaderMap, HeaderName, HeaderValue};

use super::delivery::{Answer, Endpoint, Request, SettingError, Sink, Tls};
use super::service::Service;
use crate::model::{Profile, Track};
use crate::output::otlp::{self, Attributes, Export};
use crate::query::Query;

const PATH: &str = "/v1development/profiles";
const USUAL_ADDRESS: &str = "http://localhost:4318";
const USUAL_TIMEOUT: Duration = Duration::from_secs(10);
/// Unpacked. A collector may pass a request on over gRPC, whose servers commonly stop at 4 MiB.
const MAX_BYTES: usize = 3 << 20;
/// A shorter value of a header is no secret, and may be part of any message.
const SHORTEST_SECRET: usize = 6;

pub struct Otlp {
    endpoint: Endpoint,
    headers: HeaderMap,
    /// What must not be logged, should a server repeat it.
    secrets: Vec<String>,
    compresses: bool,
    /// These replace what rprof would say of a process.
    attributes: Attributes,
}

/// An empty variable counts as unset.
fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|it| it.trim().to_owned()).filter(|it| !it.is_empty())
}

/// An exporter's variable, with its name. The one for profiles comes before the one for all signals.
fn setting(ending: &str) -> Option<(String, String)> {
    let names = ["PROFILES_", ""].map(|signal| format!("OTEL_EXPORTER_OTLP_{signal}{ending}"));
    names.into_iter().find_map(|name| variable(&name).map(|value| (name, value)))
}

fn invalid(name: &str, rule: &str) -> SettingError {
    SettingError::Invalid(format!("{name} must be {rule}"))
}

/// `KEY=VALUE,KEY=VALUE`, with escapes as in a URL.
fn pairs(name: &str, text: &str) -> Result<Vec<(String, String)>, SettingError> {
    let decoded = |part: &str| percent_decode_str(part.trim()).decode_utf8_lossy().into_owned();
    let pair = |item: &str| {
        let (key, value) = item.split_once('=').filter(|it| !it.0.trim().is_empty())?;
        Some((decoded(key), decoded(value)))
    };
    let items = text.split(',').filter(|it| !it.trim().is_empty());
    items.map(pair).collect::<Option<_>>().ok_or_else(|| invalid(name, "KEY=VALUE,KEY=VALUE"))
}

fn endpoint(given: Option<&str>, authorities: Option<PathBuf>) -> Result<Endpoint, SettingError> {
    let with_path =
        |base: &str| base.trim().trim_end_matches('/').trim_end_matches(PATH).to_owned() + PATH;
    let url = match (given, setting("ENDPOINT")) {
        (Some(base), _) => with_path(base),
        (None, Some((name, whole))) if name.contains("PROFILES") => whole,
        (None, Some((_, base))) => with_path(&base),
        (None, None) => with_path(USUAL_ADDRESS),
    };
    let source = if given.is_some() { "--otlp" } else { "OTEL_EXPORTER_OTLP_ENDPOINT" };
    if url.contains('@') {
        return Err(SettingError::LoginInAddress(source, "OTEL_EXPORTER_OTLP_HEADERS"));
    }
    let timeout = match setting("TIMEOUT").map(|(name, text)| (name, text.parse())) {
        // 0 asks for no limit, and the agent must be able to stop.
        None | Some((_, Ok(0))) => USUAL_TIMEOUT,
        Some((_, Ok(millis))) => Duration::from_millis(u32::into(millis)),
        Some((name, Err(_))) => return Err(invalid(&name, "a number of milliseconds")),
    };
    let path = |ending| setting(ending).map(|(_, path)| PathBuf::from(path));
    let identity = match (path("CLIENT_CERTIFICATE"), path("CLIENT_KEY")) {
        (Some(certificate), Some(key)) => Some([certificate, key]),
        (None, None) => None,
        _ => {
            return Err(invalid(
                "OTEL_EXPORTER_OTLP_CLIENT_KEY",
                "set together with OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE",
            ));
        }
    };
    let tls = Tls { authorities: authorities.or(path("CERTIFICATE")), identity };
    Endpoint::new(url, timeout, &tls)?.ok_or(SettingError::NotAnAddress(source, USUAL_ADDRESS))
}

impl Otlp {
    /// What is given here comes before the variables.
    pub fn new(url: Option<&str>, authorities: Option<PathBuf>) -> Result<Self, SettingError> {
        // Beside an address of rprof's own, the protocol of other exporters says nothing.
        let is_meant = |name: &str| url.is_none() || name.contains("PROFILES");
        if let Some((name, _)) =
            setting("PROTOCOL").filter(|it| is_meant(&it.0) && it.1 != "http/protobuf")
        {
            return Err(invalid(
                &name,
                "http/protobuf, or give --otlp the address for that, usually on port 4318",
            ));
        }
        let compresses = match setting("COMPRESSION") {
            None => true,
            Some((_, it)) if ["gzip", "none"].contains(&&*it.to_lowercase()) => {
                it.eq_ignore_ascii_case("gzip")
            }
            Some((name, _)) => return Err(invalid(&name, "gzip or none")),
        };
        let (mut headers, mut secrets) = (HeaderMap::new(), Vec::new());
        let (name, given) = setting("HEADERS").unwrap_or_default();
        for (key, value) in pairs(&name, &given)? {
            let header = HeaderName::try_from(key).ok().zip(HeaderValue::from_str(&value).ok());
            headers.extend([header.ok_or_else(|| invalid(&name, "headers that HTTP allows"))?]);
            secrets.extend(
                value.rsplit(' ').next().filter(|it| it.len() >= SHORTEST_SECRET).map(String::from),
            );
        }
        headers.insert("content-type", HeaderValue::from_static("application/x-protobuf"));

        let host = crate::system::host_name();
        let mut attributes = Attributes::from([("host.name".into(), host)]);
        let name = "OTEL_RESOURCE_ATTRIBUTES";
        attributes.extend(pairs(name, &variable(name).unwrap_or_default())?);
        attributes.extend(variable("OTEL_SERVICE_NAME").map(|it| ("service.name".into(), it)));
        Ok(Self { endpoint: endpoint(url, authorities)?, headers, secrets, compresses, attributes })
    }

    pub fn exposes_login(&self) -> bool {
        !self.endpoint.is_private && self.headers.contains_key("authorization")
    }

    fn describe(&self, profile: &Profile, track: &Track) -> Attributes {
        let Service { name, container, names, process } = Service::of(profile, track);
        let in_pod = names.name.filter(|_| names.pod.is_some());
        let outside_pod = if names.id.is_some() { names.name } else { Some(container) };
        let own = [
            ("service.name", names.name.or(Some(name))),
            ("process.executable.name", Some(process)),
            ("container.id", names.id),
            ("container.name", outside_pod.filter(|_| names.pod.is_none())),
            ("k8s.container.name", in_pod),
            ("k8s.pod.name", names.pod),
            ("k8s.namespace.name", names.namespace),
        ];
        let known = own
            .into_iter()
            .filter_map(|(key, it)| Some((key.into(), it.filter(|it| !it.is_empty())?.into())));
        known.chain(self.attributes.clone()).collect()
    }

    fn packed(&self, message: Vec<u8>) -> Vec<u8> {
        let mut packed = Vec::new();
        let is_packed = self.compresses
            && GzEncoder::new(&*message, Compression::fast()).read_to_end(&mut packed).is_ok();
        if is_packed { packed } else { message }
    }
}

impl Sink for Otlp {
    fn address(&self) -> &str {
        self.endpoint.url().trim_end_matches(PATH)
    }

    fn requests(&self, profile: &Profile) -> Vec<Request> {
        let mut query = Query::new(profile);
        let export = Export::new(&query, |track| self.describe(profile, track));
        let (mut parts, mut requests) = (vec![&export.entries[..]], Vec::new());
        while let Some(part) = parts.pop().filter(|it| !it.is_empty()) {
            let message = export.request(&mut query, part);
            if message.len() > MAX_BYTES && part.len() > 1 {
                parts.extend(part.chunks(part.len().div_ceil(2)));
            } else {
                let samples = part.iter().map(|it| it.times.len() as u64).sum();
                requests.push(Request { body: self.packed(message), samples });
            }
        }
        requests
    }

    fn send(&self, body: &[u8]) -> Answer {
        let mut headers = self.headers.clone();
        // It may have been spooled under another setting. No message starts as gzip does.
        if body.starts_with(b"\x1f\x8b") {
            headers.insert("content-encoding", HeaderValue::from_static("gzip"));
        }
        let reply = match self.endpoint.post(&headers, body) {
            Ok(reply) => reply,
            Err(cause) => return Answer::Later(cause.to_string(), None),
        };
        let reason = || reply.reason(otlp::failure_message(&reply.body).as_deref(), &self.secrets);
        match reply.status.as_u16() {
            200..300 if !reply.is_page => match otlp::partial_success(&reply.body) {
                Some((rejected, said)) => {
                    Answer::Partly(rejected, reply.reason(Some(&said), &self.secrets))
                }
                None => Answer::Accepted,
            },
            429 | 502..=504 => Answer::Later(reason(), reply.retry_after),
            404 => Answer::Refused(reason() + "; a collector needs a pipeline for profiles"),
            // OTLP forbids sending any other again.
            _ => Answer::Refused(reason()),
        }
    }
}
