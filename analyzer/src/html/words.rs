//! Small pieces of text that several sections need.

use std::fmt;

pub use cltape_stats::Nanos;
use maud::{Markup, html};

/// A name such as `clFinish` keeps its spelling.
pub fn capitalized(text: &str) -> String {
    if text.split(' ').next().is_some_and(|word| !word.chars().all(char::is_lowercase)) {
        return text.to_owned();
    }
    let mut characters = text.chars();
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

/// A finding's text, in which backticks enclose names.
pub fn prose(text: &str) -> Markup {
    let is_paired = text.matches('`').count().is_multiple_of(2);
    html! {
        @if is_paired {
            @for (place, part) in text.split('`').enumerate() {
                @if place % 2 == 1 { code { (part) } } @else { (part) }
            }
        } @else { (text) }
    }
}

/// A cell that sorts by its number; a dash where there is none.
pub fn number_cell<D: fmt::Display>(number: Option<u64>, show: impl Fn(u64) -> D) -> Markup {
    html! {
        @match number {
            Some(number) => { td .number data-value=(number) { (show(number).to_string()) } }
            None => { td .number .faint data-value="-1" { "–" } }
        }
    }
}

/// A table that scrolls sideways on a narrow window. A heading that starts with `#` is that of a
/// column of numbers.
pub fn table(label: &str, headings: &[impl AsRef<str>], rows: &Markup) -> Markup {
    html! {
        div .table tabindex="0" role="region" aria-label=(label) {
            table {
                thead { tr {
                    @for heading in headings.iter().map(AsRef::as_ref) {
                        th .number[heading.starts_with('#')] scope="col" {
                            (heading.trim_start_matches('#'))
                        }
                    }
                } }
                tbody { (rows) }
            }
        }
    }
}
