//! The way that people name USDT probes.

use std::fmt;
use std::str::FromStr;

use super::pattern::Glob;
use super::usdt::Note;

/// `PROVIDER:NAME`, which may be globs, or `PROVIDER:BEGIN..END`.
#[derive(Clone, Debug)]
pub struct UsdtPattern {
    provider: String,
    name: String,
    end: Option<String>,
}

impl FromStr for UsdtPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parse = || {
            let (provider, names) = text.trim().split_once(':')?;
            let pair = names.split_once("..").or(names.split_once(','));
            let (name, end) = pair.map_or((names, None), |(name, end)| (name, Some(end)));
            let end = end.map(|it| it.strip_prefix(&format!("{provider}:")).unwrap_or(it));
            let is_valid = |it: &str| !it.is_empty() && !it.contains([':', ',']);
            let is_glob = end.is_some() && text.contains(['*', '?']);
            // DTrace writes `__` as a dash.
            let spelt = |name: &str| name.replace('-', "__");
            ([provider, name].into_iter().chain(end).all(is_valid) && !is_glob && end != Some(name))
                .then(|| Self { provider: provider.into(), name: spelt(name), end: end.map(spelt) })
        };
        parse().ok_or("expected PROVIDER:NAME, or PROVIDER:BEGIN..END for a span".into())
    }
}

impl fmt::Display for UsdtPattern {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}", self.provider, self.name)?;
        self.end.iter().try_for_each(|end| write!(out, "..{end}"))
    }
}

impl UsdtPattern {
    /// Returns the notes that the pattern names, or that begin its span.
    pub fn first<'a>(&self, notes: &'a [Note]) -> Vec<&'a Note> {
        let [provider, name] = [&self.provider, &self.name].map(|it| Glob::new(it));
        notes.iter().filter(|it| provider.matches(&it.provider) && name.matches(&it.name)).collect()
    }

    /// Returns a pair's span name, which is what its two names share, and the notes that end it.
    pub fn span<'a>(&self, notes: &'a [Note]) -> Option<(String, Vec<&'a Note>)> {
        let (name, end) = (&self.name, self.end.as_ref()?);
        let shared = name.bytes().zip(end.bytes()).take_while(|(a, b)| a == b).count();
        let stem = name.as_bytes()[..shared].iter().rposition(|&byte| byte == b'_');
        let stem = stem.map(|at| name[..at].trim_end_matches('_')).filter(|it| !it.is_empty());
        let ends = notes.iter().filter(|it| it.provider == self.provider && it.name == *end);
        Some((format!("{}:{}", self.provider, stem.unwrap_or(name)), ends.collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pair_is_named_by_what_its_probes_share() {
        let name = |text: &str| text.parse::<UsdtPattern>().unwrap().span(&[]).unwrap().0;
        assert_eq!(name("postgresql:query-start..query-done"), "postgresql:query");
        assert_eq!(name("app:start,app:stop"), "app:start");
    }
}
