//! A lexer that finds the directives of one file. It evaluates nothing.

use std::ops::Range;

pub(crate) fn without_byte_order_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(text)
}

/// The punctuators of more than one character that mean something in a directive.
const PUNCTUATORS: [&str; 10] = ["...", "##", "&&", "||", "==", "!=", "<=", ">=", "<<", ">>"];

#[derive(Debug, Clone)]
pub(crate) struct LexedDirective {
    /// From the `#` to the end of the last token.
    pub span: Range<usize>,
    pub name: String,
    pub operand: Vec<Token>,
}

impl LexedDirective {
    pub fn is_inclusion(&self) -> bool {
        matches!(self.name.as_str(), "include" | "include_next" | "import")
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Token {
    pub text: String,
    /// Whether a space or a comment stands before it.
    pub is_spaced: bool,
}

/// The tokens as they were written, with single spaces.
pub(crate) fn spell(tokens: &[Token]) -> String {
    let space = |index, token: &Token| if index > 0 && token.is_spaced { " " } else { "" };
    let numbered = tokens.iter().enumerate();
    numbered.flat_map(|(index, token)| [space(index, token), &token.text]).collect()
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

    /// The name that these tokens spell, in quotes or angle brackets.
    pub fn of(tokens: &[Token]) -> Option<Self> {
        let text = spell(tokens);
        let angled = text.starts_with('<');
        let (name, _) =
            text.strip_prefix(['<', '"'])?.split_once(if angled { '>' } else { '"' })?;
        Some(Self { text: name.to_owned(), angled })
    }

    /// Whether this names the header that `clCompileProgram` was given as `supplied`.
    pub fn matches(&self, supplied: &str) -> bool {
        self.text.trim_start_matches("./") == supplied.trim_start_matches("./")
    }
}

/// Every directive in `text` outside comments and literals, in order.
pub(crate) fn scan(text: &[u8]) -> Vec<LexedDirective> {
    let mut lexer = Lexer { text, position: text.len() - without_byte_order_mark(text).len() };
    let mut directives = Vec::new();
    while lexer.peek().is_some() {
        directives.extend(lexer.directive());
        while lexer.skip_blanks() {
            lexer.literal_or_byte();
        }
        lexer.advance();
    }
    directives
}

/// A token of the code, or a whole directive.
pub(crate) struct Lexeme {
    pub span: Range<usize>,
    /// Where the comments and blank lines begin that stand above it.
    pub lead: usize,
    pub directive: Option<LexedDirective>,
}

/// All of `text` but its comments, in order.
pub(crate) fn lexemes(text: &[u8]) -> Vec<Lexeme> {
    let mut lexer = Lexer { text, position: text.len() - without_byte_order_mark(text).len() };
    let (mut all, mut lead) = (Vec::<Lexeme>::new(), None);
    while lexer.peek().is_some() {
        let mut directive = lexer.directive();
        while directive.is_some() || lexer.skip_blanks() {
            let span = directive.as_ref().map(|it| it.span.clone()).unwrap_or_else(|| {
                let start = lexer.position;
                lexer.token();
                start..lexer.position
            });
            let lead = lead.take().unwrap_or(span.start);
            all.push(Lexeme { span, lead, directive: directive.take() });
        }
        lexer.advance();
        if !all.is_empty() {
            lead.get_or_insert(lexer.position);
        }
    }
    all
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
    /// Reads the rest of the line, if it begins with a `#`.
    fn directive(&mut self) -> Option<LexedDirective> {
        self.skip_blanks();
        let start = self.position;
        (self.eat(b"#") || self.eat(b"%:") || self.eat(b"??=")).then_some(())?;
        self.skip_blanks();
        let name = text_of(&self.take_while(is_in_word));
        let mut directive =
            LexedDirective { span: start..self.position, name, operand: Vec::new() };
        // A backslash that continues the line is no space.
        while let (Some(_), before) = (self.peek(), self.position)
            && self.skip_blanks()
        {
            let is_spaced = self.position > before;
            let is_name = directive.is_inclusion() && directive.operand.is_empty();
            let name = if is_name { self.header_name() } else { None };
            let text = text_of(&name.unwrap_or_else(|| self.token()));
            directive.operand.push(Token { text, is_spaced });
            directive.span.end = self.position;
        }
        Some(directive)
    }

    /// Unlike a string, a header name has no escapes.
    fn header_name(&mut self) -> Option<Vec<u8>> {
        let mut ahead = *self;
        let (open, close) = match ahead.advance()? {
            b'"' => (b'"', b'"'),
            b'<' => (b'<', b'>'),
            _ => return None,
        };
        let name = ahead.take_while(|byte| byte != close && !is_line_end(byte));
        ahead.eat(&[close]).then(|| {
            *self = ahead;
            [&[open][..], &name, &[close]].concat()
        })
    }

    fn token(&mut self) -> Vec<u8> {
        match self.peek() {
            Some(b'0'..=b'9') => self.take_while(|byte| is_in_word(byte) || byte == b'.'),
            Some(first) if is_in_word(first) => self.take_while(is_in_word),
            _ => match PUNCTUATORS.iter().find(|punctuator| self.eat(punctuator.as_bytes())) {
                Some(&punctuator) => punctuator.into(),
                None => {
                    let mut from = *self;
                    self.literal_or_byte();
                    let next = || (from.position < self.position).then(|| from.advance())?;
                    std::iter::from_fn(next).collect()
                }
            },
        }
    }

    /// Skips one of them. A literal left open ends with its line.
    fn literal_or_byte(&mut self) {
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

fn is_in_word(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'$' | 0x80..)
}

fn text_of(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}
