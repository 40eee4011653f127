//! Reads the value of one option.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use regex::Regex;

use crate::model::{Moment, Pid};
use crate::serve;

pub fn tag(text: &str) -> Result<(String, String), String> {
    let (key, value) = text.split_once('=').ok_or("a tag is KEY=VALUE, as --view spans shows")?;
    Ok((key.into(), value.into()))
}

pub fn pattern(text: &str) -> Result<Regex, String> {
    // The lines before the last draw the pattern with a caret under it.
    Regex::new(text).map_err(|error| {
        error.to_string().lines().last().unwrap_or_default().replace("error: ", "")
    })
}

pub fn percent(text: &str) -> Result<f64, &'static str> {
    let number = text.trim_end_matches('%').parse().ok();
    number
        .filter(|it: &f64| it.is_finite() && *it >= 0.0)
        .ok_or("give a percentage, as in 5 or 2.5%")
}

pub fn share(text: &str) -> Result<f64, &'static str> {
    percent(text)
        .ok()
        .filter(|&it| it > 0.0 && it <= 100.0)
        .ok_or("give a percentage above 0 and up to 100")
}

pub fn pid(text: &str) -> Result<Pid, &'static str> {
    text.trim().parse().ok().filter(|&pid| pid > 0).map(Pid).ok_or("a pid is a number above 0")
}

pub fn frequency(text: &str) -> Result<u32, &'static str> {
    text.parse().ok().filter(|&hz| hz > 0).ok_or("the rate is a whole number of Hz, at least 1")
}

fn offset(text: &str) -> Result<Duration, &'static str> {
    let bare_seconds = || Duration::try_from_secs_f64(text.parse().ok()?).ok();
    let parsed = bare_seconds().or_else(|| humantime::parse_duration(text).ok());
    parsed.ok_or("give a time from the start, as in 10, 10s or 2m")
}

pub fn moment(text: &str) -> Result<Moment, &'static str> {
    let parsed = offset(text).ok().map(Moment::AfterStart).or_else(|| Moment::parse_clock(text));
    parsed
        .ok_or("give a time from the start, as in 10, 10s or 2m, or one by the clock, as in 14:02")
}

/// Units are powers of 1,024.
pub fn size(text: &str) -> Result<u64, &'static str> {
    let text = text.trim().to_ascii_uppercase();
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let power =
        ["", "K", "M", "G", "T"].iter().position(|it| *it == unit.trim_end_matches(['B', 'I']));
    let bytes = power
        .zip(number.trim().parse::<f64>().ok())
        .map(|(power, it)| it * 1024_f64.powi(power as i32));
    bytes
        .filter(|&it| it >= 1024.0)
        .map(|it| it as u64)
        .ok_or("give a size of 1K or more, as in 500M or 2G")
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
