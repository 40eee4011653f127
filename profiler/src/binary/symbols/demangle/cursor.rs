//! A position in a mangled name, for the two walks that outline one.

/// Nesting beyond this is refused, so that no name can overflow the stack.
const MAX_DEPTH: usize = 512;

pub struct Cursor<'a> {
    pub symbol: &'a str,
    pub at: usize,
    depth: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(symbol: &'a str) -> Self {
        Self { symbol, at: 0, depth: 0 }
    }

    pub fn rest(&self) -> &'a [u8] {
        &self.symbol.as_bytes()[self.at..]
    }

    pub fn peek(&self) -> Option<u8> {
        self.rest().first().copied()
    }

    pub fn byte(&mut self) -> Option<u8> {
        self.peek().inspect(|_| self.at += 1)
    }

    pub fn take(&mut self, length: usize) -> Option<&'a str> {
        self.symbol.get(self.at..self.at.checked_add(length)?).inspect(|_| self.at += length)
    }

    /// Moves past `prefix` if it comes next, and returns whether it did.
    pub fn eat(&mut self, prefix: &str) -> bool {
        self.rest().starts_with(prefix.as_bytes()) && self.take(prefix.len()).is_some()
    }

    pub fn expect(&mut self, prefix: &str) -> Option<()> {
        self.eat(prefix).then_some(())
    }

    pub fn take_while(&mut self, is_wanted: impl Fn(&u8) -> bool) -> &'a str {
        self.take(self.rest().iter().take_while(|it| is_wanted(it)).count()).unwrap_or_default()
    }

    pub fn digits(&mut self) -> &'a str {
        self.take_while(u8::is_ascii_digit)
    }

    /// Takes the letters and digits before an `_`, and moves past the `_` too.
    pub fn until_underscore(&mut self) -> Option<&'a str> {
        let text = self.take_while(u8::is_ascii_alphanumeric);
        self.eat("_").then_some(text)
    }

    pub fn descend(&mut self) -> Option<()> {
        self.depth += 1;
        (self.depth <= MAX_DEPTH).then_some(())
    }

    pub fn ascend(&mut self) -> Option<()> {
        self.depth -= 1;
        Some(())
    }
}
