//! Macros, and their expansion within a directive.

use std::collections::{BTreeSet, HashMap, VecDeque};

use crate::directive::{Token, spell};

const VARIADIC: &str = "__VA_ARGS__";

#[derive(Default)]
pub(super) struct Macros(HashMap<String, Macro>);

struct Macro {
    /// `None` for a macro that takes no parentheses.
    parameters: Option<Vec<String>>,
    /// Whether the last parameter takes all remaining arguments.
    is_variadic: bool,
    body: Vec<Token>,
}

/// A token with the macros that produced it, none of which may expand it again.
#[derive(Clone)]
struct ExpandedToken {
    token: Token,
    hidden: BTreeSet<String>,
}

impl From<Token> for ExpandedToken {
    fn from(token: Token) -> Self {
        Self { token, hidden: BTreeSet::new() }
    }
}

impl Macros {
    /// Takes what follows `#define`.
    pub fn define(&mut self, tokens: &[Token]) {
        let [name, rest @ ..] = tokens else { return };
        let mut definition = Macro { parameters: None, is_variadic: false, body: rest.to_vec() };
        if let [open @ Token { is_spaced: false, .. }, rest @ ..] = rest
            && open.text == "("
            && let Some(close) = rest.iter().position(|token| token.text == ")")
        {
            let name_of = |words: &[Token]| match words.first()?.text.as_str() {
                "..." => Some(VARIADIC.to_owned()),
                name => Some(name.to_owned()),
            };
            let list = &rest[..close];
            definition = Macro {
                parameters: Some(list.split(|it| it.text == ",").filter_map(name_of).collect()),
                is_variadic: list.last().is_some_and(|last| last.text == "..."),
                body: rest[close + 1..].to_vec(),
            };
        }
        self.0.insert(name.text.clone(), definition);
    }

    pub fn undefine(&mut self, name: &str) {
        self.0.remove(name);
    }

    pub fn is_defined(&self, name: &str) -> bool {
        self.0.contains_key(name)
    }

    /// The operand of `defined` stays as it is.
    pub fn expand(&self, tokens: &[Token]) -> Vec<Token> {
        let items = self.expand_items(tokens.iter().cloned().map(ExpandedToken::from).collect());
        items.into_iter().map(|item| item.token).collect()
    }

    fn expand_items(&self, mut input: VecDeque<ExpandedToken>) -> Vec<ExpandedToken> {
        let mut output = Vec::<ExpandedToken>::new();
        while let Some(item) = input.pop_front() {
            let mut before = output.iter().rev().map(|item| item.token.text.as_str());
            let is_tested = before.find(|&text| text != "(") == Some("defined");
            let name = &item.token.text;
            let definition = self.0.get(name).filter(|_| !is_tested && !item.hidden.contains(name));
            match definition.and_then(|definition| self.replace(&item, definition, &mut input)) {
                Some(items) => items.into_iter().rev().for_each(|item| input.push_front(item)),
                None => output.push(item),
            }
        }
        output
    }

    /// Takes the macro's arguments from `input`. `None` where it needs some, and has none.
    fn replace(
        &self,
        name: &ExpandedToken,
        of: &Macro,
        input: &mut VecDeque<ExpandedToken>,
    ) -> Option<Vec<ExpandedToken>> {
        let (mut hidden, mut arguments) = (name.hidden.clone(), HashMap::new());
        if let Some(parameters) = &of.parameters {
            let most = if of.is_variadic { parameters.len() } else { usize::MAX };
            let (given, close) = take_arguments(input, most)?;
            hidden.retain(|name| close.hidden.contains(name));
            let given = given.into_iter().chain(std::iter::repeat(Vec::new()));
            arguments.extend(parameters.iter().map(String::as_str).zip(given));
        }
        hidden.insert(name.token.text.clone());
        let mut items = self.substitute(&of.body, &arguments);
        items.iter_mut().for_each(|item| item.hidden.extend(hidden.iter().cloned()));
        if let Some(first) = items.first_mut() {
            first.token.is_spaced = name.token.is_spaced;
        }
        Some(items)
    }

    fn substitute(
        &self,
        body: &[Token],
        arguments: &HashMap<&str, Vec<ExpandedToken>>,
    ) -> Vec<ExpandedToken> {
        let (mut output, mut body) = (Vec::<ExpandedToken>::new(), body.iter().peekable());
        // Where the left operand of a `##` begins in the output.
        let mut pasting = None;
        while let Some(token) = body.next() {
            let quoted =
                body.next_if(|next| token.text == "#" && arguments.contains_key(&*next.text));
            let pastes_next = body.next_if(|next| next.text == "##").is_some();
            let mut items = match (quoted, arguments.get(&*token.text)) {
                (Some(parameter), _) => vec![quote(&arguments[&*parameter.text]).into()],
                (None, Some(given)) if pastes_next || pasting.is_some() => given.clone(),
                (None, Some(given)) => self.expand_items(given.clone().into()),
                (None, None) => vec![token.clone().into()],
            };
            let start = pasting.unwrap_or(output.len());
            if let Some(first) = items.first_mut() {
                first.token.is_spaced = token.is_spaced;
                // In `, ## __VA_ARGS__` nothing is joined.
                if let [.., left] = &mut output[start..]
                    && left.token.text != ","
                {
                    left.token.text += &items.remove(0).token.text;
                    left.hidden.clear();
                }
            }
            output.extend(items);
            pasting = pastes_next.then_some(start);
        }
        output
    }
}

/// Returns at most `most` arguments, and the parenthesis that closes them.
fn take_arguments(
    input: &mut VecDeque<ExpandedToken>,
    most: usize,
) -> Option<(Vec<Vec<ExpandedToken>>, ExpandedToken)> {
    input.front().filter(|open| open.token.text == "(")?;
    let (mut arguments, mut depth) = (vec![Vec::new()], 0);
    input.pop_front();
    loop {
        let item = input.pop_front()?;
        match item.token.text.as_str() {
            ")" if depth == 0 => return Some((arguments, item)),
            "," if depth == 0 && arguments.len() < most => {
                arguments.push(Vec::new());
                continue;
            }
            "(" => depth += 1,
            ")" => depth -= 1,
            _ => {}
        }
        arguments.last_mut()?.push(item);
    }
}

/// The operator `#`.
fn quote(items: &[ExpandedToken]) -> Token {
    let escape =
        |ExpandedToken { token, .. }: &ExpandedToken| match token.text.starts_with(['"', '\'']) {
            true => Token { text: token.text.replace('\\', "\\\\").replace('"', "\\\""), ..*token },
            false => token.clone(),
        };
    let text = spell(&items.iter().map(escape).collect::<Vec<_>>());
    Token { text: format!("\"{text}\""), is_spaced: false }
}
