//! Rewrites a C++ symbol that `cpp_demangle` cannot print into one that it can.
//!
//! That crate prints all of a name or nothing, and does not know every form that compilers write.
//! This walk follows the grammar of the Itanium C++ ABI only far enough to see where each part
//! ends. It follows no back reference, so its work is in proportion to the symbol's length.

use std::ops::Range;

use super::cursor::Cursor;
use crate::order::SortRows;

/// The identifier that stands in an outline for what is left out.
pub const PLACEHOLDER: &str = "__rprof_gap";
const MANGLED_PLACEHOLDER: &str = "11__rprof_gap";

pub struct Rewritten {
    /// The same symbol, with GCC's own forms replaced by ones that `cpp_demangle` reads.
    pub respelled: Option<String>,
    /// Only the scopes and the name, with a placeholder for each list of arguments or parameters.
    pub outline: String,
    /// A hash of the whole symbol, which all variants of a constructor or destructor share.
    pub hash: u32,
}

/// `symbol` is a function's or a type's, and has no suffix of a clone.
pub fn rewrite(symbol: &str) -> Option<Rewritten> {
    // `sr1A1b` is all of `A::b` from GCC, and from Clang the start of `A::b::c`.
    let walk = [false, true].into_iter().find_map(|is_gcc| {
        let mut walk = Walk { is_gcc, ..Walk::new(symbol) };
        if walk.text.eat("_Z") { walk.encoding() } else { walk.type_() }?;
        walk.text.rest().is_empty().then_some(walk)
    })?;
    let respelled = (!walk.respelling.is_empty()).then(|| edited(symbol, walk.respelling));
    let hash = crc32fast::hash(edited(symbol, walk.variants).as_bytes());
    Some(Rewritten { respelled, outline: edited(symbol, walk.outlining), hash })
}

type Edits = Vec<(Range<usize>, &'static str)>;

fn edited(symbol: &str, mut edits: Edits) -> String {
    edits.sort_rows_by_key(|(range, _)| (range.start, range.end));
    let (mut text, mut done) = (Vec::new(), 0);
    for (range, replacement) in edits {
        text.extend_from_slice(&symbol.as_bytes()[done..range.start]);
        text.extend_from_slice(replacement.as_bytes());
        done = range.end;
    }
    text.extend_from_slice(&symbol.as_bytes()[done..]);
    String::from_utf8_lossy(&text).into_owned()
}

/// A walk through a symbol. Each method moves past the production that it is named after.
struct Walk<'a> {
    text: Cursor<'a>,
    is_gcc: bool,
    respelling: Edits,
    outlining: Edits,
    variants: Edits,
}

type Step<'a> = fn(&mut Walk<'a>) -> Option<()>;

impl<'a> Walk<'a> {
    fn new(symbol: &'a str) -> Self {
        let (respelling, outlining, variants) = Default::default();
        Self { text: Cursor::new(symbol), is_gcc: false, respelling, outlining, variants }
    }

    /// Runs `step`, and puts `replacement` in the outline for the text that it moved past.
    fn left_out(&mut self, replacement: &'static str, step: Step<'a>) -> Option<()> {
        let (start, earlier) = (self.text.at, self.outlining.len());
        step(self)?;
        self.outlining.truncate(earlier);
        // The empty list of parameters is worth keeping.
        if self.text.symbol.get(start..self.text.at) != Some("v") {
            self.outlining.push((start..self.text.at, replacement));
        }
        Some(())
    }

    /// Moves past a list that ends with `E`.
    fn list(&mut self, item: Step<'a>) -> Option<()> {
        while !self.text.eat("E") {
            item(self)?;
        }
        Some(())
    }

    /// Moves past the `length` bytes that open a production, and then past its `parts`.
    fn parts(&mut self, length: usize, parts: &[Step<'a>]) -> Option<()> {
        self.text.descend()?;
        self.text.take(length)?;
        parts.iter().try_for_each(|part| part(self))?;
        self.text.ascend()
    }

    fn end(&mut self) -> Option<()> {
        self.text.expect("E")
    }

    /// Moves past a number, which may be absent, and the `_` that ends it.
    fn index(&mut self) -> Option<()> {
        self.text.until_underscore().map(drop)
    }

    fn encoding(&mut self) -> Option<()> {
        match self.text.rest() {
            [b'T', b'h', ..] => self.parts(2, &[Self::index, Self::encoding]),
            [b'T', b'v', ..] => self.parts(2, &[Self::index, Self::index, Self::encoding]),
            [b'T', b'c', ..] => self.parts(2, &[Self::offset, Self::offset, Self::encoding]),
            [b'T', b'C', ..] => self.parts(2, &[Self::type_, Self::index, Self::type_]),
            [b'T', b'V' | b'T' | b'I' | b'S', ..] => self.parts(2, &[Self::type_]),
            [b'T', b'H' | b'W', ..] | [b'G', b'V', ..] => self.parts(2, &[Self::name]),
            [b'G', b'R', ..] => self.parts(2, &[Self::name, Self::index]),
            [b'G', b'T', ..] => self.parts(3, &[Self::encoding]),
            _ => self.parts(0, &[Self::name, Self::signature]),
        }
    }

    /// Moves past the offset by which a thunk adjusts `this` or its result.
    fn offset(&mut self) -> Option<()> {
        if self.text.byte()? == b'v' {
            self.index()?;
        }
        self.index()
    }

    fn signature(&mut self) -> Option<()> {
        match self.text.peek() {
            None | Some(b'E') => Some(()),
            // There are two placeholders, because a template's first type is that of its result.
            Some(_) => self.left_out("11__rprof_gap11__rprof_gap", Self::parameters),
        }
    }

    fn parameters(&mut self) -> Option<()> {
        while !matches!(self.text.rest(), [] | [b'E', ..] | [b'R' | b'O', b'E', ..]) {
            self.argument()?;
        }
        Some(())
    }

    fn name(&mut self) -> Option<()> {
        if self.text.eat("N") {
            self.text.take_while(|it| b"rVKROH".contains(it));
            return self.list(Self::component);
        }
        if self.text.peek()? == b'Z' {
            return self.parts(1, &[Self::encoding, Self::end, Self::local_entity]);
        }
        self.text.eat("St");
        self.component()?;
        self.any_arguments()
    }

    fn local_entity(&mut self) -> Option<()> {
        match self.text.rest() {
            [b'd', b'_' | b'0'..=b'9', ..] => self.parts(1, &[Self::index, Self::name]),
            [b's', ..] => self.parts(1, &[Self::discriminator]),
            _ => self.parts(0, &[Self::name, Self::discriminator]),
        }
    }

    fn discriminator(&mut self) -> Option<()> {
        match self.text.rest() {
            [b'_', b'_', b'0'..=b'9', ..] => self.parts(2, &[Self::index]),
            [b'_', b'0'..=b'9', ..] => self.parts(2, &[]),
            _ => Some(()),
        }
    }

    /// Moves past one of the parts between a name's `::`, or the arguments of one.
    fn component(&mut self) -> Option<()> {
        match self.text.rest() {
            [b'0'..=b'9', ..] => self.identifier(),
            [b'I', ..] => self.any_arguments(),
            [b'S', b'a'..=b'z', ..] => self.parts(2, &[]),
            [b'S', ..] => self.left_out(MANGLED_PLACEHOLDER, Self::index),
            [b'T', b'L', ..] => self.parts(2, &[Self::index, Self::index]),
            [b'T', ..] => self.left_out(MANGLED_PLACEHOLDER, Self::index),
            [b'L', ..] => self.parts(1, &[Self::identifier, Self::discriminator]),
            [b'M', ..] => self.parts(1, &[]),
            // Friends and modules, which `cpp_demangle` does not know.
            [b'F', ..] => self.left_out("", |it| it.parts(1, &[])),
            [b'W', b'P', ..] => self.left_out("", |it| it.parts(2, &[Self::identifier])),
            [b'W', ..] => self.left_out("", |it| it.parts(1, &[Self::identifier])),
            [b'C', b'I', ..] => self.parts(2, &[Self::variant, Self::type_]),
            [b'C' | b'D', b'0'..=b'9', ..] => self.parts(1, &[Self::variant]),
            [b'D', b'C', ..] => self.parts(2, &[|it| it.list(Self::identifier)]),
            [b'D', b't' | b'T', ..] => self.parts(2, &[Self::expression, Self::end]),
            [b'U', b't', ..] => self.parts(2, &[Self::index]),
            [b'U', b'l', ..] => self.parts(2, &[Self::lambda_signature, Self::end, Self::index]),
            [b'c', b'v', ..] => self.parts(2, &[Self::type_]),
            [b'l', b'i', ..] | [b'v', b'0'..=b'9', ..] => self.parts(2, &[Self::identifier]),
            [b'a'..=b'z', _, ..] => self.parts(2, &[]),
            _ => None,
        }?;
        while self.text.eat("B") {
            self.identifier()?;
        }
        Some(())
    }

    fn identifier(&mut self) -> Option<()> {
        let length = self.text.digits().parse().ok()?;
        self.text.take(length).map(drop)
    }

    /// DWARF and the symbol table may name one constructor or destructor by different variants.
    fn variant(&mut self) -> Option<()> {
        let digit = self.text.at..self.text.at + 1;
        // Variant 5 is GCC's own, and stands for a group of the others.
        if self.text.byte()? == b'5' {
            self.respelling.push((digit.clone(), "1"));
            self.outlining.push((digit.clone(), "1"));
        }
        self.variants.push((digit, "1"));
        Some(())
    }

    fn lambda_signature(&mut self) -> Option<()> {
        self.left_out(MANGLED_PLACEHOLDER, Self::parameters)
    }

    fn any_arguments(&mut self) -> Option<()> {
        match self.text.peek() {
            Some(b'I') => self.left_out("I11__rprof_gapE", |it| it.parts(1, &[Self::arguments])),
            _ => Some(()),
        }
    }

    fn arguments(&mut self) -> Option<()> {
        self.list(Self::argument)
    }

    /// Moves past an argument, or a C++20 constraint or parameter declaration among the arguments.
    fn argument(&mut self) -> Option<()> {
        match self.text.rest() {
            [b'X', ..] => self.parts(1, &[Self::expression, Self::end]),
            [b'J' | b'I', ..] => self.parts(1, &[Self::arguments]),
            [b'L', ..] => self.expression(),
            [b'Q', ..] => self.parts(1, &[Self::expression]),
            [b'T', b'y', ..] => self.parts(2, &[]),
            [b'T', b'n' | b'k' | b'p', ..] => self.parts(2, &[Self::argument]),
            [b'T', b't', ..] => self.parts(2, &[Self::arguments]),
            _ => self.type_(),
        }
    }

    fn type_(&mut self) -> Option<()> {
        match self.text.rest() {
            [b'r' | b'V' | b'K' | b'P' | b'R' | b'O' | b'C' | b'G', ..] => {
                self.parts(1, &[Self::type_])
            }
            [b'u', ..] => self.parts(1, &[Self::name]),
            [b'a'..=b'z', ..] => self.parts(1, &[]),
            [b'U', b'0'..=b'9', ..] => self.parts(1, &[Self::name, Self::type_]),
            [b'U', b'a', ..] => self.parts(2, &[Self::name]),
            [b'F', b'Y', ..] => self.parts(2, &[Self::parameters, Self::function_end]),
            [b'F', ..] => self.parts(1, &[Self::parameters, Self::function_end]),
            [b'A', ..] => self.parts(1, &[Self::dimension, Self::type_]),
            [b'M', ..] => self.parts(1, &[Self::type_, Self::type_]),
            [b'T', b's' | b'u' | b'e', ..] | [b'D', b'k' | b'K', ..] => {
                self.parts(2, &[Self::name])
            }
            [b'D', b't' | b'T', ..] => self.component(),
            [b'D', b'p' | b'o' | b'x', ..] => self.parts(2, &[Self::type_]),
            [b'D', b'O', ..] => self.parts(2, &[Self::expression, Self::end, Self::type_]),
            [b'D', b'w', ..] => self.parts(2, &[Self::arguments, Self::type_]),
            [b'D', b'v', ..] => self.parts(2, &[Self::dimension, Self::type_]),
            [b'D', b'B' | b'U', ..] => self.parts(2, &[Self::dimension]),
            [b'D', b'F', ..] => self.parts(2, &[Self::number, |it| it.parts(1, &[])]),
            [b'D', ..] => self.parts(2, &[]),
            _ => self.parts(0, &[Self::name]),
        }
    }

    /// A function's type may be qualified with `&` or `&&`.
    fn function_end(&mut self) -> Option<()> {
        self.text.take_while(|it| b"RO".contains(it));
        self.end()
    }

    fn number(&mut self) -> Option<()> {
        self.text.digits();
        Some(())
    }

    fn dimension(&mut self) -> Option<()> {
        if self.text.digits().is_empty() && self.text.peek()? != b'_' {
            self.expression()?;
        }
        self.text.expect("_")
    }

    fn expression(&mut self) -> Option<()> {
        let (operand, type_): (Step, Step) = (Self::expression, Self::type_);
        let operands: Step = |it| it.list(Self::expression);
        match self.text.rest() {
            [b'L', b'_', b'Z', ..] => return self.parts(3, &[Self::encoding, Self::end]),
            [b'L', b'Z', ..] => return self.parts(2, &[Self::encoding, Self::end]),
            [b'L', ..] => return self.parts(1, &[type_, Self::value]),
            [b'T' | b'0'..=b'9', ..] => return self.parts(0, &[Self::name]),
            [b'u', ..] => return self.parts(1, &[Self::identifier, Self::arguments]),
            [b'f', b'L', b'0'..=b'9', ..] => return self.index(),
            [b'f', b'p', b'T', ..] => return self.parts(3, &[]),
            [b'p', b'p', b'_', ..] | [b'm', b'm', b'_', ..] => return self.parts(3, &[operand]),
            _ => {}
        }
        match self.text.rest().get(..2)? {
            b"sr" => self.parts(2, &[Self::member]),
            b"fp" => self.index(),
            b"tr" => self.parts(2, &[]),
            b"on" | b"dn" => self.parts(2, &[Self::name]),
            b"cl" | b"il" => self.parts(2, &[operands]),
            b"tl" => self.parts(2, &[type_, operands]),
            b"sP" => self.parts(2, &[Self::arguments]),
            b"cv" => self.parts(2, &[type_, Self::converted]),
            b"nw" | b"na" => self.parts(2, &[Self::placement, type_, Self::initializer]),
            b"st" | b"at" | b"ti" => self.parts(2, &[type_]),
            b"dc" | b"sc" | b"cc" | b"rc" => self.parts(2, &[type_, operand]),
            b"rq" => self.parts(2, &[|it| it.list(Self::requirement)]),
            b"rQ" => self.parts(2, &[Self::locals, |it| it.list(Self::requirement)]),
            b"fl" | b"fr" => self.parts(4, &[operand]),
            b"fL" | b"fR" => self.parts(4, &[operand, operand]),
            b"qu" | b"dX" => self.parts(2, &[operand, operand, operand]),
            b"gs" | b"ps" | b"ng" | b"ad" | b"de" | b"co" | b"nt" | b"pp" | b"mm" | b"dl"
            | b"da" | b"sz" | b"az" | b"te" | b"nx" | b"sZ" | b"sp" | b"tw" | b"aw" => {
                self.parts(2, &[operand])
            }
            [b'a'..=b'z', _] => self.parts(2, &[operand, operand]),
            _ => None,
        }
    }

    fn value(&mut self) -> Option<()> {
        self.text.take_while(|it| *it != b'E');
        self.end()
    }

    fn converted(&mut self) -> Option<()> {
        if self.text.eat("_") { self.list(Self::expression) } else { self.expression() }
    }

    fn placement(&mut self) -> Option<()> {
        while !self.text.eat("_") {
            self.expression()?;
        }
        Some(())
    }

    fn initializer(&mut self) -> Option<()> {
        match self.text.eat("pi") || self.text.eat("il") {
            true => self.list(Self::expression),
            false => self.end(),
        }
    }

    /// Moves past the parameters of a `requires` expression.
    fn locals(&mut self) -> Option<()> {
        while !self.text.eat("_") {
            self.type_()?;
        }
        Some(())
    }

    fn requirement(&mut self) -> Option<()> {
        match self.text.byte()? {
            b'X' | b'Q' => self.expression(),
            b'T' | b'R' => self.type_(),
            b'N' => Some(()),
            _ => None,
        }
    }

    /// Moves past `Type::member`, after its `sr`.
    ///
    /// GCC writes any type there, and the ABI allows only a few. The symbol of a variable,
    /// `L_ZN <type> <member> EE`, prints the same and numbers its back references the same.
    fn member(&mut self) -> Option<()> {
        let start = self.text.at;
        if self.text.peek()?.is_ascii_digit() && !self.is_gcc {
            self.list(Self::component)?;
            return self.expression();
        }
        let is_allowed = matches!(self.text.peek()?, b'T' | b'D');
        let is_nested = self.text.peek()? == b'N';
        self.type_()?;
        let type_end = self.text.at;
        self.expression()?;
        let end = self.text.at;
        // A member template would add a back reference.
        if !is_allowed && self.text.symbol.as_bytes()[end - 1] != b'E' {
            let unwrapped = usize::from(is_nested);
            self.respelling.extend([
                (start - 2..start + unwrapped, "L_ZN"),
                (type_end - unwrapped..type_end, ""),
                (end..end, "EE"),
            ]);
        }
        Some(())
    }
}
