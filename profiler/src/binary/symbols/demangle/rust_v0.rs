//! Outlines a Rust symbol of the v0 scheme whose name is too large to print.
//!
//! `rustc_demangle` prints all of a name or nothing. This walk prints the paths of the function,
//! its type and its trait, and passes over generic arguments without following their back
//! references, so that its work is in proportion to the symbol's length.

use super::cursor::Cursor;
use super::elide::GAP;

/// The outline follows back references to paths, and a real one has a handful.
const MAX_FOLLOWED: usize = 64;

/// The outline, and a hash of the symbol that leaves out what changes from build to build.
pub fn outline(symbol: &str) -> Option<(String, u32)> {
    let mut walk = Walk {
        text: Cursor::new(symbol.strip_prefix("_R")?),
        outline: String::new(),
        is_printing: true,
        followed: 0,
        starts: Vec::new(),
        hash: crc32fast::Hasher::new(),
    };
    walk.item()?;
    Some((walk.outline, walk.hash.finalize()))
}

struct Walk<'a> {
    text: Cursor<'a>,
    outline: String,
    is_printing: bool,
    followed: usize,
    /// Where each path, type and constant starts. A back reference is hashed as an index into
    /// this, because offsets depend on the lengths of the crates' hashes.
    starts: Vec<usize>,
    hash: crc32fast::Hasher,
}

impl<'a> Walk<'a> {
    fn print(&mut self, text: &str) {
        if self.is_printing {
            self.outline += text;
        }
    }

    fn silently(&mut self, step: impl FnOnce(&mut Self) -> Option<()>) -> Option<()> {
        let was_printing = std::mem::replace(&mut self.is_printing, false);
        step(self)?;
        self.is_printing = was_printing;
        Some(())
    }

    /// Moves past a list that ends with `E`.
    fn list(&mut self, item: fn(&mut Self) -> Option<()>) -> Option<()> {
        while !self.text.eat("E") {
            item(self)?;
        }
        self.hash.update(b"E");
        Some(())
    }

    /// The letter that says what comes next.
    fn tag(&mut self) -> Option<u8> {
        if self.starts.last().is_none_or(|&last| last < self.text.at) {
            self.starts.push(self.text.at);
        }
        self.text.byte().inspect(|tag| self.hash.update(&[*tag]))
    }

    fn base_62(&mut self) -> Option<u64> {
        let digits = self.text.until_underscore()?;
        let value = digits.chars().try_fold(0_u64, |value, digit| {
            let digit = digit.to_digit(36)? + if digit.is_ascii_uppercase() { 26 } else { 0 };
            Some(value.wrapping_mul(62).wrapping_add(digit.into()))
        })?;
        Some(value.wrapping_add((!digits.is_empty()).into()))
    }

    /// The number after `prefix`, which counts from 1, or 0 without the prefix.
    fn optional(&mut self, prefix: &str) -> Option<u64> {
        if self.text.eat(prefix) { Some(self.base_62()?.wrapping_add(1)) } else { Some(0) }
    }

    fn identifier(&mut self) -> Option<&'a str> {
        self.text.eat("u");
        let length = if self.text.eat("0") { 0 } else { self.text.digits().parse().ok()? };
        self.text.eat("_");
        self.text.take(length).inspect(|it| self.hash.update(it.as_bytes()))
    }

    /// Walks a path, a type or a generic argument. Their tags do not overlap.
    fn item(&mut self) -> Option<()> {
        self.text.descend()?;
        match self.tag()? {
            b'C' => {
                self.optional("s")?;
                self.identifier().map(|name| self.print(name))?;
            }
            b'N' => self.nested_path()?,
            tag @ (b'M' | b'X' | b'Y') => self.implementation(tag)?,
            b'I' => {
                let is_function = self.text.rest().starts_with(b"Nv");
                self.item()?;
                self.print(&format!("{}<{GAP}>", if is_function { "::" } else { "" }));
                self.silently(|it| it.list(Self::item))?;
            }
            b'B' => self.back_reference()?,
            tag @ (b'R' | b'Q') => {
                self.optional("L")?;
                self.print(if tag == b'R' { "&" } else { "&mut " });
                self.item()?;
            }
            tag => {
                self.print(GAP);
                self.silently(|it| it.other_type(tag))?;
            }
        }
        self.text.ascend()
    }

    fn nested_path(&mut self) -> Option<()> {
        let namespace = self.text.byte()?;
        self.item()?;
        let (number, name) = (self.optional("s")?, self.identifier()?);
        self.hash.update(&number.to_le_bytes());
        match namespace {
            _ if !self.is_printing => {}
            b'C' => self.print(&format!("::{{closure#{number}}}")),
            b'A'..=b'Z' => self.print(&format!("::{{shim:{name}#{number}}}")),
            _ if name.is_empty() => {}
            _ => self.print(&format!("::{name}")),
        }
        Some(())
    }

    /// Prints `<Type>` or `<Type as Trait>`.
    fn implementation(&mut self, tag: u8) -> Option<()> {
        if tag != b'Y' {
            self.optional("s")?;
            self.silently(Self::item)?;
        }
        self.print("<");
        self.item()?;
        if tag != b'M' {
            self.print(" as ");
            self.item()?;
        }
        self.print(">");
        Some(())
    }

    fn back_reference(&mut self) -> Option<()> {
        let target = usize::try_from(self.base_62()?).ok()?;
        let index = self.starts.binary_search(&target).ok()?;
        self.hash.update(&(index as u64).to_le_bytes());
        if self.is_printing {
            self.followed = Some(self.followed + 1).filter(|&it| it <= MAX_FOLLOWED)?;
            let resume = std::mem::replace(&mut self.text.at, target);
            self.item()?;
            self.text.at = resume;
        }
        Some(())
    }

    fn other_type(&mut self, tag: u8) -> Option<()> {
        match tag {
            b'a'..=b'z' => Some(()),
            b'P' | b'O' | b'S' => self.item(),
            b'A' => self.item().and_then(|()| self.constant()),
            b'T' => self.list(Self::item),
            b'K' => self.constant(),
            b'L' => self.base_62().map(drop),
            b'F' => {
                self.optional("G")?;
                self.text.eat("U");
                if self.text.eat("K") && !self.text.eat("C") {
                    self.identifier()?;
                }
                self.list(Self::item)?;
                self.item()
            }
            b'D' => {
                self.optional("G")?;
                self.list(Self::trait_bound)?;
                self.optional("L").map(drop)
            }
            _ => None,
        }
    }

    fn trait_bound(&mut self) -> Option<()> {
        self.item()?;
        while self.text.eat("p") {
            self.identifier()?;
            self.item()?;
        }
        Some(())
    }

    /// Moves past a constant of a kind that stable Rust has: an integer, `bool` or `char`.
    fn constant(&mut self) -> Option<()> {
        match self.tag()? {
            b'p' => Some(()),
            b'B' => self.back_reference(),
            b'a'..=b'z' => self.text.until_underscore().map(|it| self.hash.update(it.as_bytes())),
            _ => None,
        }
    }
}
