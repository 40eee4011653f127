//! Grafana Pyroscope's `push.v1.PusherService/Push`, within its default limits.
//!
//! Each request holds one series. Pyroscope accepts or refuses the series of a request one by one,
//! so sending a larger request again would count some of its samples twice.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use flate2::Compression;
use flate2::write::GzEncoder;
use prost::Message;
use ureq::http::{HeaderMap, HeaderValue};

use super::delivery::{Answer, Endpoint, Request, SettingError, Sink, Tls, read_setting};
use super::service::Service;
use crate::model::{Nanos, Profile, StackTotal};
use crate::output::pprof;
use crate::query::Query;
use crate::text;

const PROCEDURE: &str = "/push.v1.PusherService/Push";
const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_STACKS: usize = 16_000;
/// Unpacked. A profile above the burst of 2 MB would be answered with 429 for ever.
const MAX_BYTES: usize = 1 << 20;
const MAX_LABELS: usize = 30;
const MAX_NAME_BYTES: usize = 1024;
const MAX_VALUE_BYTES: usize = 2048;
const OWN_LABELS: [&str; 3] = ["service_name", "container", "process"];

#[derive(Message)]
struct PushRequest {
    #[prost(message, repeated, tag = "1")]
    series: Vec<Series>,
}

#[derive(Message)]
struct Series {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<Label>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<RawProfile>,
}

#[derive(Message)]
struct Label {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Message)]
struct RawProfile {
    #[prost(bytes = "vec", tag = "1")]
    gzipped_pprof: Vec<u8>,
    #[prost(string, tag = "2")]
    id: String,
}

pub struct Pyroscope {
    endpoint: Endpoint,
    headers: HeaderMap,
    login: Login,
    labels: Labels,
}

/// A file is read for each request, so that it can be replaced.
pub enum Login {
    None,
    /// `USER:PASSWORD`.
    Basic(String),
    BasicFile(PathBuf),
    Bearer(String),
    BearerFile(PathBuf),
}

impl Login {
    /// The header, and every form of the secret that a server might repeat.
    fn header(&self) -> Result<Option<(HeaderValue, [String; 2])>, SettingError> {
        let text = match self {
            Self::None => return Ok(None),
            Self::Basic(text) | Self::Bearer(text) => text.clone(),
            Self::BasicFile(path) | Self::BearerFile(path) => read_setting(path)?,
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
        let form = if is_basic { "USER:PASSWORD" } else { "a token" };
        let wrong =
            || SettingError::Invalid(format!("the credentials must be {form}, on one line"));
        header.map(Some).ok_or_else(wrong)
    }
}

impl Pyroscope {
    pub fn new(
        url: &str,
        tenant: Option<&str>,
        login: Login,
        labels: Labels,
        tls: &Tls,
    ) -> Result<Self, SettingError> {
        if url.contains('@') {
            let ways = "--basic-file, or RPROF_PUSH_USER and RPROF_PUSH_PASSWORD";
            return Err(SettingError::LoginInAddress("--push", ways));
        }
        let url =
            url.trim().trim_end_matches('/').trim_end_matches(PROCEDURE).to_owned() + PROCEDURE;
        let endpoint = Endpoint::new(url, TIMEOUT, tls)?
            .ok_or(SettingError::NotAnAddress("--push", "http://localhost:4040"))?;
        let mut headers = HeaderMap::new();
        headers.insert("content-type", HeaderValue::from_static("application/proto"));
        headers.insert("connect-protocol-version", HeaderValue::from_static("1"));
        if let Some(tenant) = tenant {
            let is_allowed = (1..=150).contains(&tenant.len())
                && tenant.chars().all(|it| it.is_ascii_alphanumeric() || "!-_.*'()".contains(it));
            let value = HeaderValue::from_str(tenant).ok().filter(|_| is_allowed);
            let rule = "a tenant has up to 150 letters, digits and any of ! - _ . * ' ( )";
            headers.insert("x-scope-orgid", value.ok_or(SettingError::Invalid(rule.into()))?);
        }
        login.header()?;
        Ok(Self { endpoint, headers, login, labels })
    }

    pub fn exposes_login(&self) -> bool {
        !self.endpoint.is_private && !matches!(self.login, Login::None)
    }
}

impl Sink for Pyroscope {
    fn address(&self) -> &str {
        self.endpoint.url().trim_end_matches(PROCEDURE)
    }

    fn requests(&self, profile: &Profile) -> Vec<Request> {
        self.labels.requests(profile)
    }

    fn send(&self, body: &[u8]) -> Answer {
        let (authorization, secrets) = match self.login.header() {
            Ok(login) => login.unzip(),
            Err(cause) => return Answer::Later(cause.to_string(), None),
        };
        let mut headers = self.headers.clone();
        headers.extend(authorization.map(|it| (ureq::http::header::AUTHORIZATION, it)));
        let reply = match self.endpoint.post(&headers, body) {
            Ok(reply) => reply,
            Err(cause) => return Answer::Later(cause.to_string(), None),
        };
        let json = serde_json::from_slice::<serde_json::Value>(&reply.body).unwrap_or_default();
        let reason = reply.reason(json["message"].as_str(), secrets.as_slice().as_flattened());
        match reply.status.as_u16() {
            200..300 if !reply.is_page => Answer::Accepted,
            400 | 413 | 422 => Answer::Refused(reason),
            // Also a wrong address or login, which someone may yet put right.
            _ => Answer::Later(reason, reply.retry_after),
        }
    }
}

/// Those that all series have.
pub struct Labels(BTreeMap<String, String>);

#[derive(Debug, thiserror::Error)]
#[error("that is too many labels: Pyroscope takes {MAX_LABELS}, and six are rprof's")]
pub struct TooManyLabels;

pub fn parse_label(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) =
        text.split_once('=').filter(|it| !it.1.is_empty()).ok_or("give NAME=VALUE")?;
    let is_name = name.starts_with(|it: char| !it.is_ascii_digit())
        && name.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_');
    if !is_name || name.starts_with("__") {
        return Err("a name has letters, digits and _, and starts with neither a digit nor __");
    } else if OWN_LABELS.contains(&name) {
        return Err("rprof sets that label itself");
    } else if name.len() > MAX_NAME_BYTES || value.len() > MAX_VALUE_BYTES {
        return Err("Pyroscope takes 1,024 bytes of a name and 2,048 of a value");
    }
    Ok((name.into(), value.into()))
}

impl Labels {
    pub fn new(given: &[(String, String)]) -> Result<Self, TooManyLabels> {
        let host = crate::system::host_name();
        // `__delta__` says that the values are not running totals.
        let own = [("__name__", "process_cpu"), ("__delta__", "false"), ("host", &host)];
        let own = own.map(|(name, value)| (name.into(), value.into()));
        let all = BTreeMap::from_iter(own.into_iter().chain(given.iter().cloned()));
        (all.len() + OWN_LABELS.len() <= MAX_LABELS).then_some(Self(all)).ok_or(TooManyLabels)
    }

    fn of(&self, service: &Service) -> BTreeMap<String, String> {
        let mut labels = self.0.clone();
        let own = OWN_LABELS.into_iter().zip([service.name, service.container, service.process]);
        let names = service.names;
        let more =
            [("namespace", names.namespace), ("pod", names.pod), ("container_name", names.name)];
        let all = own.chain(more.map(|(name, value)| (name, value.unwrap_or_default())));
        // The container's names give way to what `--label` says, and to the limit.
        for (name, value) in all.filter(|(_, value)| !value.is_empty()) {
            if labels.len() < MAX_LABELS {
                labels.entry(name.into()).or_insert_with(|| text::printable(value).into());
            }
        }
        labels
    }

    /// One for each name of a process in each container.
    fn requests(&self, profile: &Profile) -> Vec<Request> {
        let mut query = Query::new(profile);
        let mut groups = BTreeMap::<_, BTreeMap<_, StackTotal>>::new();
        for entry in std::mem::take(&mut query.costs) {
            let stacks =
                groups.entry(Service::of(profile, profile.track(entry.track))).or_default();
            stacks.entry(entry.stack).and_modify(|it| it.cost += entry.cost).or_insert(entry);
        }
        let mut requests = Vec::new();
        for (service, stacks) in groups {
            let labels = self.of(&service);
            let stacks = Vec::from_iter(stacks.into_values());
            let mut parts = Vec::from_iter(stacks.chunks(MAX_STACKS));
            let mut start = profile.info.unix_start;
            while let Some(part) = parts.pop() {
                let pprof = pprof::unlabelled(&mut query, part, start);
                if pprof.len() > MAX_BYTES && part.len() > 1 {
                    parts.extend(part.chunks(part.len().div_ceil(2)));
                } else {
                    let samples = part.iter().map(|it| it.cost.samples()).sum();
                    requests.push(Request { body: body(&labels, &pprof), samples });
                    // Pyroscope takes profiles of one series and one millisecond for copies.
                    start += Nanos::from_millis(1);
                }
            }
        }
        requests
    }
}

fn body(labels: &BTreeMap<String, String>, pprof: &[u8]) -> Vec<u8> {
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    let gzipped_pprof = gzip.write_all(pprof).and_then(|()| gzip.finish()).unwrap_or_default();
    let labels = labels
        .iter()
        .map(|(name, value)| Label { name: name.clone(), value: value.clone() })
        .collect();
    let samples = vec![RawProfile { gzipped_pprof, id: random_uuid() }];
    PushRequest { series: vec![Series { labels, samples }] }.encode_to_vec()
}

fn random_uuid() -> String {
    let mut bytes = [0; 16];
    let _ = getrandom::fill(&mut bytes);
    (bytes[6], bytes[8]) = (bytes[6] & 0x0f | 0x40, bytes[8] & 0x3f | 0x80);
    [0..4, 4..6, 6..8, 8..10, 10..16].map(|part| text::hex(&bytes[part])).join("-")
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;
    use crate::model::{Chunk, Pid, Sample, Track};

    #[test]
    fn a_large_profile_is_split_within_the_limits_and_loses_nothing() {
        let mut profile = Profile::default();
        let name = profile.strings.intern_str("");
        let (pid, tid, container) = (Pid(1), Pid(1), None);
        let track = profile.add_track(Track {
            pid,
            tid,
            birth: 0,
            execs: 0,
            process_name: name,
            thread_name: name,
            container,
            container_names: Default::default(),
            command: None,
        });
        let sample = |number: usize| {
            let frame =
                profile.generated_frame(&format!("{number:0>width$}", width = number % 200));
            let stack = profile.intern_stack([frame]);
            Sample { time: Nanos(0), weight: 1, track, stack, marks: None, cpu: 0 }
        };
        let samples = (0..40_000).map(sample).collect();
        profile.chunks.push(Chunk { samples, ..Chunk::default() });

        let (mut total, mut times) = (0, std::collections::BTreeSet::new());
        for request in Labels::new(&[]).unwrap().requests(&profile) {
            let (series, mut pprof) =
                (&PushRequest::decode(&*request.body).unwrap().series[0], Vec::new());
            flate2::read::GzDecoder::new(&*series.samples[0].gzipped_pprof)
                .read_to_end(&mut pprof)
                .unwrap();
            let part = profiler_analysis::pprof_schema::Profile::decode(&*pprof).unwrap();
            assert!(times.insert(part.time_nanos / 1_000_000));
            let stacks = part.sample;
            assert!(pprof.len() <= MAX_BYTES && stacks.len() <= MAX_STACKS);
            assert!(
                series.labels.iter().any(|it| it.name == "service_name" && it.value == "unnamed")
            );
            total += stacks.iter().map(|it| it.value[0]).sum::<i64>();
        }
        assert_eq!(total, 40_000);
    }
}
