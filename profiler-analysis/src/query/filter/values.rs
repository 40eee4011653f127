//! Reads the value of one filter's option.

use std::time::Duration;

use regex::Regex;

use crate::model::{Moment, Pid};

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

pub fn offset(text: &str) -> Result<Duration, &'static str> {
    let bare_seconds = || Duration::try_from_secs_f64(text.parse().ok()?).ok();
    let parsed = bare_seconds().or_else(|| humantime::parse_duration(text).ok());
    parsed.ok_or("give a time from the start, as in 10, 10s or 2m")
}

pub fn length(text: &str) -> Result<Duration, &'static str> {
    offset(text).or(Err("give a length of time, as in 5ms or 1.5"))
}

pub fn moment(text: &str) -> Result<Moment, &'static str> {
    let parsed = offset(text).ok().map(Moment::AfterStart).or_else(|| Moment::parse_clock(text));
    parsed
        .ok_or("give a time from the start, as in 10, 10s or 2m, or one by the clock, as in 14:02")
}
