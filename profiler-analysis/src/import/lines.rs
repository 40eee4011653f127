//! Lines of text, however they were saved.

use std::io::{self, BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::Problem;
use crate::text;

const MAX_LINE_BYTES: usize = 64 << 20;
const MAX_TEXT_BYTES: u64 = 32 << 30;

/// Skips blank lines and comments. Takes LF, CRLF or CR, and UTF-8 or, with its mark, UTF-16.
pub struct Lines<'a> {
    input: Box<dyn BufRead + 'a>,
    bytes: Vec<u8>,
    line: String,
    number: u64,
    bytes_read: u64,
    follows_carriage_return: bool,
    is_peeked: bool,
}

impl<'a> Lines<'a> {
    pub fn new(mut input: Box<dyn BufRead + 'a>) -> io::Result<Self> {
        if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] = input.fill_buf()? {
            let decoder: Box<dyn Read> = Box::new(DecodeReaderBytesBuilder::new().build(input));
            input = Box::new(BufReader::new(decoder));
        }
        Ok(Self {
            input,
            bytes: Vec::new(),
            line: String::new(),
            number: 0,
            bytes_read: 0,
            follows_carriage_return: false,
            is_peeked: false,
        })
    }

    /// An error about the last line that was read.
    pub fn problem(&self, cause: impl Into<String>) -> Problem {
        Problem::Line { line: self.number, cause: cause.into() }
    }

    pub fn peek(&mut self) -> Result<Option<&str>, Problem> {
        self.is_peeked = self.next()?.is_some();
        Ok(self.is_peeked.then(|| self.current()))
    }

    /// With its indentation, and without the space at its end.
    pub fn next(&mut self) -> Result<Option<&str>, Problem> {
        while !std::mem::take(&mut self.is_peeked) {
            if !self.read_raw_line()? {
                return Ok(None);
            }
            self.line.clear();
            match str::from_utf8(&self.bytes) {
                Ok(valid) => self.line.push_str(valid),
                Err(_) => self.line = text::from_bytes(&self.bytes),
            }
            self.is_peeked = !is_blank_or_comment(self.current().trim_start());
        }
        Ok(Some(self.current()))
    }

    fn current(&self) -> &str {
        // Files that were joined have a byte-order mark in the middle too.
        self.line.trim_start_matches('\u{feff}').trim_end()
    }

    fn read_raw_line(&mut self) -> Result<bool, Problem> {
        self.bytes.clear();
        self.number += 1;
        if std::mem::take(&mut self.follows_carriage_return)
            && self.input.fill_buf()?.starts_with(b"\n")
        {
            self.input.consume(1);
        }
        loop {
            let available = self.input.fill_buf()?;
            if available.is_empty() {
                return Ok(!self.bytes.is_empty());
            }
            let end = memchr::memchr3(b'\n', b'\r', 0, available).map(|at| (at, available[at]));
            let length = end.map_or(available.len(), |(at, _)| at);
            self.bytes.extend_from_slice(&available[..length]);
            self.input.consume(length + usize::from(end.is_some()));
            self.bytes_read += length as u64 + 1;
            if self.bytes.len() > MAX_LINE_BYTES {
                return Err(self.problem("it is longer than the limit of 64 MiB"));
            }
            if self.bytes_read > MAX_TEXT_BYTES {
                return Err(self.problem("the text is longer than the limit of 32 GiB"));
            }
            match end {
                Some((_, 0)) => {
                    return Err(self.problem(
                        "binary data; rprof reads .rprof, folded stacks, perf script text, pprof and .rbin",
                    ));
                }
                Some((_, terminator)) => {
                    self.follows_carriage_return = terminator == b'\r';
                    return Ok(true);
                }
                None => {}
            }
        }
    }
}

/// A thread's name can start with `#` too.
fn is_blank_or_comment(line: &str) -> bool {
    let is_stack = || line.contains(';') && line.ends_with(|c: char| c.is_ascii_digit());
    match line.as_bytes() {
        [] | [b'#', b' ' | b'\t', ..] => true,
        [b'#', ..] => !is_stack() && !super::perf_script::is_header(line),
        _ => false,
    }
}
