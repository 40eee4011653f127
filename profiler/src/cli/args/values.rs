//! Reads the value of one option.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use crate::query::filter::values::offset;
pub use crate::query::filter::values::{percent, pid};
use crate::serve;

pub fn frequency(text: &str) -> Result<u32, &'static str> {
    text.parse().ok().filter(|&hz| hz > 0).ok_or("the rate is a whole number of Hz, at least 1")
}

/// Units are powers of 1,024.
pub fn bytes(text: &str) -> Option<u64> {
    let text = text.trim().to_ascii_uppercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let power =
        ["", "K", "M", "G", "T"].iter().position(|it| *it == unit.trim_end_matches(['B', 'I']));
    Some((number.trim().parse::<f64>().ok()? * 1024_f64.powi(power? as i32)) as u64)
}

pub fn size(text: &str) -> Result<u64, &'static str> {
    bytes(text).filter(|&it| it >= 1024).ok_or("give a size of 1K or more, as in 500M or 2G")
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    offset(text)
        .ok()
        .filter(|time| !time.is_zero())
        .ok_or("give a time above zero, as in 10, 10s or 2m")
}

pub fn address(text: &str) -> Result<SocketAddr, &'static str> {
    let text = text.replacen("localhost", "127.0.0.1", 1);
    let port_alone = || {
        Some((Ipv4Addr::LOCALHOST, text.strip_prefix(':').unwrap_or(&text).parse().ok()?).into())
    };
    let host_alone = || Some((text.parse::<IpAddr>().ok()?, serve::PORT).into());
    let address = text.parse().ok().or_else(port_alone).or_else(host_alone);
    address.ok_or("give an IP address, a port or both, as in 127.0.0.1:8080")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_without_a_host_is_loopback() {
        let parsed = ["80", ":80", "localhost:80", "[::1]:80", "::1", "0.0.0.0"]
            .map(|it| address(it).unwrap().to_string());
        assert_eq!(
            parsed,
            [
                "127.0.0.1:80",
                "127.0.0.1:80",
                "127.0.0.1:80",
                "[::1]:80",
                "[::1]:17816",
                "0.0.0.0:17816"
            ]
        );
        assert!(["", "70000", "example.org:80"].iter().all(|it| address(it).is_err()));
    }

    #[test]
    fn durations_take_bare_seconds_or_units() {
        let millis =
            ["10", "10s", "2m", "0.5", "250ms"].map(|it| duration(it).unwrap().as_millis());
        assert_eq!(millis, [10_000, 10_000, 120_000, 500, 250]);
        assert!(["0", "0s", "-1", "nan", "inf", "soon", ""].iter().all(|it| duration(it).is_err()));
    }
}
