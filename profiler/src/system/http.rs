//! What every request that rprof makes has in common.

use std::time::Duration;

use ureq::config::ConfigBuilder;
use ureq::tls::{RootCerts, TlsConfig};
use ureq::typestate::AgentScope;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Configures a client that trusts the system's certificates, and waits `patience` for an answer.
pub fn client(patience: Duration) -> ConfigBuilder<AgentScope> {
    #[expect(deprecated, reason = "the post-quantum provider is a large C library, slow to build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    ureq::Agent::config_builder()
        .user_agent(concat!("rprof/", env!("CARGO_PKG_VERSION")))
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .timeout_connect(Some(CONNECT_TIMEOUT.min(patience)))
        .timeout_recv_response(Some(patience))
}

pub fn without_credentials(url: &str) -> String {
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + 3));
    format!("{scheme}{}", rest.rsplit('@').next().unwrap_or_default())
}
