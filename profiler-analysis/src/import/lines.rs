//! Lines of text, however they were saved.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{Limit, LineError, Problem};
use crate::text;

const MAX_LINE_BYTES: usize = 64 << 20;
const MAX_TEXT_BYTES: u64 = 32 << 30;
/// How much is read ahead, to tell what kind of file it is.
const FIRST_LINES: usize = 1000;
const FIRST_BYTES: u64 = 1 << 20;

/// Skips blank lines and comments. Takes LF, CRLF or CR, and UTF-8 or, with its mark, UTF-16.
pub struct Lines<'a> {
    input: Box<dyn BufRead + 'a>,
    bytes: Vec<u8>,
    line: String,
    /// Of the line that was last returned.
    number: u64,
    lines_read: u64,
    bytes_read: u64,
    follows_carriage_return: bool,
    /// The lines that were read ahead, with their numbers.
    ahead: VecDeque<(u64, String)>,
}

impl<'a> Lines<'a> {
    pub fn new(mut input: Box<dyn BufRead + 'a>) -> Result<Self, Problem> {
        if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] = input.fill_buf()? {
            let decoder: Box<dyn Read> = Box::new(DecodeReaderBytesBuilder::new().build(input));
            input = Box::new(BufReader::new(decoder));
        }
        let (bytes, line, ahead) = Default::default();
        let (number, lines_read, bytes_read, follows_carriage_return) = Default::default();
        let mut lines = Self {
            input,
            bytes,
            line,
            number,
            lines_read,
            bytes_read,
            follows_carriage_return,
            ahead,
        };
        while lines.ahead.len() < FIRST_LINES && lines.bytes_read < FIRST_BYTES && lines.read()? {
            lines.ahead.push_back((lines.number, std::mem::take(&mut lines.line)));
        }
        Ok(lines)
    }

    /// The start of the file, before [`Lines::next`] has been called.
    pub fn first(&self) -> impl Iterator<Item = &str> {
        self.ahead.iter().map(|(_, line)| trimmed(line))
    }

    pub fn number(&self) -> u64 {
        self.number
    }

    /// An error about the last line that was returned.
    pub fn problem(&self, cause: impl Into<LineError>) -> Problem {
        Problem::Line { line: self.number, cause: cause.into() }
    }

    /// With its indentation, and without the space at its end.
    pub fn next(&mut self) -> Result<Option<&str>, Problem> {
        match self.ahead.pop_front() {
            Some(next) => (self.number, self.line) = next,
            None if self.read()? => {}
            None => return Ok(None),
        }
        Ok(Some(trimmed(&self.line)))
    }

    /// Returns whether there was another line.
    fn read(&mut self) -> Result<bool, Problem> {
        while self.read_raw_line()? {
            self.line.clear();
            match str::from_utf8(&self.bytes) {
                Ok(valid) => self.line.push_str(valid),
                Err(_) => self.line = text::from_bytes(&self.bytes),
            }
            if !is_blank_or_comment(trimmed(&self.line).trim_start()) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn read_raw_line(&mut self) -> Result<bool, Problem> {
        self.bytes.clear();
        self.lines_read += 1;
        self.number = self.lines_read;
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
                return Err(self.problem(Limit::Line));
            }
            if self.bytes_read > MAX_TEXT_BYTES {
                return Err(self.problem(Limit::Text));
            }
            match end {
                Some((_, 0)) => return Err(self.problem(LineError::Binary)),
                Some((_, terminator)) => {
                    self.follows_carriage_return = terminator == b'\r';
                    return Ok(true);
                }
                None => {}
            }
        }
    }
}

/// Files that were joined have a byte-order mark in the middle too.
fn trimmed(line: &str) -> &str {
    line.trim_start_matches('\u{feff}').trim_end()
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
