//! A lexer that finds the `#include` directives of one file.
//!
//! It evaluates nothing, so unlike a preprocessor it sees the branches that any driver could take.

use std::ops::Range;

pub(crate) const BYTE_ORDER_MARK: &[u8] = b"\xEF\xBB\xBF";

/// A place where the preprocessor would look for a file.
#[derive(Debug, Clone)]
pub(crate) struct Lookup {
    /// From the `#` to the end of the last token.
    pub span: Range<usize>,
    pub keyword: Keyword,
    pub operand: Operand,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Keyword {
    Include,
    IncludeNext,
    Import,
    HasInclude,
}

#[derive(Debug, Clone)]
pub(crate) enum Operand {
    Literal(HeaderName),
    /// Tokens that macros have yet to turn into a name.
    Computed(Vec<u8>),
}

#[derive(Debug, Clone)]
pub(crate) struct HeaderName {
    pub text: String,
    pub angled: bool,
}

impl HeaderName {
    pub fn quoted(text: &str) -> Self {
        Self { text: text.to_owned(), angled: false }
    }

    /// Whether this names the header that `clCompileProgram` was given as `supplied`.
    pub fn matches(&self, supplied: &str) -> bool {
        self.text.trim_start_matches("./") == supplied.trim_start_matches("./")
    }
}

/// Every lookup in `text` outside comments and literals, in order.
pub(crate) fn scan(text: &[u8]) -> Vec<Lookup> {
    let position = if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
    let mut lexer = Lexer { text, position };
    let mut lookups = Vec::new();
    while lexer.peek().is_some() {
        lexer.line(&mut lookups);
    }
    lookups
}

/// The number of the line that holds `offset`, from 1.
pub(crate) fn line_number(text: &[u8], offset: usize) -> usize {
    1 + text.iter().take(offset).filter(|&&byte| byte == b'\n').count()
}

#[derive(Clone, Copy)]
struct Lexer<'a> {
    text: &'a [u8],
    position: usize,
}

impl Lexer<'_> {
    /// Reads one logical line and its ending.
    fn line(&mut self, lookups: &mut Vec<Lookup>) {
        self.skip_blanks();
        let start = self.position;
        if self.eat(b"#") || self.eat(b"%:") || self.eat(b"??=") {
            self.skip_blanks();
            match self.identifier().as_slice() {
                b"include" => lookups.push(self.inclusion(start, Keyword::Include)),
                b"include_next" => lookups.push(self.inclusion(start, Keyword::IncludeNext)),
                b"import" => lookups.push(self.inclusion(start, Keyword::Import)),
                b"if" | b"elif" | b"define" => self.existence_tests(lookups),
                _ => {}
            }
        }
        self.skip_tokens();
        self.advance();
    }

    fn inclusion(&mut self, start: usize, keyword: Keyword) -> Lookup {
        let mut end = self.position;
        self.skip_blanks();
        let operand = if let Some(name) = self.header_name() {
            end = self.position;
            Operand::Literal(name)
        } else {
            let tokens = self.skip_tokens();
            end = if tokens.is_empty() { end } else { tokens.end };
            Operand::Computed(self.text[tokens].to_vec())
        };
        Lookup { span: start..end, keyword, operand }
    }

    fn existence_tests(&mut self, lookups: &mut Vec<Lookup>) {
        while self.skip_blanks() {
            let start = self.position;
            let identifier = self.identifier();
            if identifier.is_empty() {
                self.skip_token();
            } else if identifier == b"__has_include"
                && self.skip_blanks()
                && self.eat(b"(")
                && self.skip_blanks()
                && let Some(name) = self.header_name()
            {
                let (keyword, operand) = (Keyword::HasInclude, Operand::Literal(name));
                lookups.push(Lookup { span: start..self.position, keyword, operand });
            }
        }
    }

    /// Unlike a string, a header name has no escapes.
    fn header_name(&mut self) -> Option<HeaderName> {
        let mut ahead = *self;
        let (close, angled) = match ahead.advance()? {
            b'"' => (b'"', false),
            b'<' => (b'>', true),
            _ => return None,
        };
        let name = ahead.take_while(|byte| byte != close && !is_line_end(byte));
        ahead.eat(&[close]).then(|| {
            *self = ahead;
            HeaderName { text: String::from_utf8_lossy(&name).into_owned(), angled }
        })
    }

    fn identifier(&mut self) -> Vec<u8> {
        self.take_while(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    }

    /// Skips to the end of the line, and returns the span up to the end of the last token.
    fn skip_tokens(&mut self) -> Range<usize> {
        let mut span = self.position..self.position;
        while self.skip_blanks() {
            self.skip_token();
            span.end = self.position;
        }
        span
    }

    /// Skips a literal, or else one byte. A literal left open ends with its line.
    fn skip_token(&mut self) {
        let Some(quote @ (b'"' | b'\'')) = self.advance() else { return };
        let mut escaped = false;
        while let Some(byte) = self.advance_if(|byte| !is_line_end(byte)) {
            if byte == quote && !escaped {
                break;
            }
            escaped = byte == b'\\' && !escaped;
        }
    }

    /// Skips spaces and comments, and says whether the line has another token.
    fn skip_blanks(&mut self) -> bool {
        loop {
            match self.peek() {
                Some(b' ' | b'\t' | b'\x0B' | b'\x0C' | b'\0') => self.position += 1,
                Some(b'/') if self.eat(b"//") => {
                    while self.advance_if(|byte| !is_line_end(byte)).is_some() {}
                }
                Some(b'/') if self.eat(b"/*") => {
                    while !self.eat(b"*/") && self.advance().is_some() {}
                }
                next => return next.is_some_and(|byte| !is_line_end(byte)),
            }
        }
    }

    fn eat(&mut self, expected: &[u8]) -> bool {
        let mut ahead = *self;
        let found = expected.iter().all(|&byte| ahead.advance() == Some(byte));
        if found {
            *self = ahead;
        }
        found
    }

    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> Vec<u8> {
        std::iter::from_fn(|| self.advance_if(&wanted)).collect()
    }

    fn advance(&mut self) -> Option<u8> {
        self.advance_if(|_| true)
    }

    fn advance_if(&mut self, wanted: impl Fn(u8) -> bool) -> Option<u8> {
        self.peek().filter(|&byte| wanted(byte)).inspect(|_| self.position += 1)
    }

    /// The next byte, past any backslashes that continue the line.
    fn peek(&mut self) -> Option<u8> {
        loop {
            let (&byte, rest) = self.text[self.position..].split_first()?;
            if byte != b'\\' {
                return Some(byte);
            }
            // Compilers tolerate spaces between the backslash and the line's end.
            let spaces = rest.iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count();
            match rest[spaces..] {
                [b'\r', b'\n', ..] => self.position += spaces + 3,
                [b'\r' | b'\n', ..] => self.position += spaces + 2,
                _ => return Some(byte),
            }
        }
    }
}

fn is_line_end(byte: u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}
