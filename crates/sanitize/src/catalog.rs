//! The places and the objects that a device's log names by number.

use std::ops::Range;
use std::rc::Rc;

use cltape_analyzer::Quote;
use cltape_source::Location;
use cltape_source::syntax::{Space, Syntax};

use crate::checks::space_flag;

/// The numbers hold for all programs of a trace, since programs can be linked.
#[derive(Default)]
pub struct Catalog {
    sites: Vec<Site>,
    objects: Vec<Object>,
}

/// A checked expression.
pub struct Site {
    pub syntax: Rc<Syntax>,
    pub span: Range<usize>,
    /// What it does: `read`, `write` or `update` for an access, and otherwise an operator.
    pub action: &'static str,
    /// The type that it handles, or the name of its image or member.
    pub subject: String,
    pub alignment: u64,
    /// For a condition, the first barrier that it controls.
    pub barrier: Option<Range<usize>>,
}

/// A kernel's argument, or a variable.
#[derive(Clone)]
pub struct Object {
    pub name: String,
    pub space: Space,
    /// The index of the argument.
    pub parameter: Option<usize>,
    /// The name and the size of its innermost elements.
    pub element: (String, u64),
    /// Whether it is one variable, and has no elements.
    pub is_single: bool,
    /// For an array of arrays, the lengths but the first.
    pub inner_lengths: Vec<u64>,
}

/// An object's id has its address space in the bits below these.
const OBJECT_SHIFT: u32 = 12;

impl Catalog {
    pub fn add_site(&mut self, site: Site) -> u32 {
        self.sites.push(site);
        self.sites.len() as u32
    }

    pub fn add_object(&mut self, object: Object) -> u32 {
        let space = space_flag(object.space);
        self.objects.push(object);
        (self.objects.len() as u32) << OBJECT_SHIFT | space
    }

    /// A kernel that is not checked can write anything into the log, so no number is trusted.
    pub fn site(&self, number: u32) -> Option<&Site> {
        self.sites.get(number.checked_sub(1)? as usize)
    }

    pub fn object(&self, id: u32) -> Option<&Object> {
        self.objects.get((id >> OBJECT_SHIFT).checked_sub(1)? as usize)
    }
}

impl Site {
    pub fn new(syntax: &Rc<Syntax>, span: Range<usize>, action: &'static str, of: &str) -> Self {
        let (syntax, subject) = (Rc::clone(syntax), of.to_owned());
        Self { syntax, span, action, subject, alignment: 1, barrier: None }
    }

    pub fn text(&self) -> &str {
        &self.syntax.text[self.span.clone()]
    }

    pub fn quote(&self, label: impl Into<String>) -> Quote {
        self.quote_of(self.span.clone(), label)
    }

    pub fn quote_of(&self, span: Range<usize>, label: impl Into<String>) -> Quote {
        let Location { file, line, line_text, span, .. } =
            self.syntax.lines.locate(&self.syntax.text, span);
        Quote { file, line, text: line_text, span, label: label.into() }
    }

    /// Whether `// cltape: allow RULE` stands on its line, or alone on the line above.
    pub fn allows(&self, rule: &str) -> bool {
        let [above, own] = self.syntax.lines.with_line_above(self.span.start);
        let above = Some(above).filter(|line| line.trim_start().starts_with('/'));
        let comments = above.into_iter().chain([own]).filter_map(|line| line.split_once("cltape:"));
        comments.filter_map(|(_, rest)| rest.trim_start().strip_prefix("allow")).any(|names| {
            names.split(|it: char| !it.is_ascii_alphabetic() && it != '-').any(|name| name == rule)
        })
    }
}

impl Object {
    /// `tile[3][16]` for the element that holds a byte.
    pub fn element_at(&self, offset: i64) -> String {
        if self.is_single && (0..self.element.1 as i64).contains(&offset) {
            return self.name.clone();
        }
        let mut index = offset.div_euclid(self.element.1.max(1) as i64);
        let mut indices = String::new();
        for &length in self.inner_lengths.iter().rev() {
            indices = format!("[{}]{indices}", index.rem_euclid(length.max(1) as i64));
            index = index.div_euclid(length.max(1) as i64);
        }
        format!("{}[{index}]{indices}", self.name)
    }
}
