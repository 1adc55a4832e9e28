//! Figures and strangers' text, made fit for people.

use std::fmt::{self, Write};

use cltape_format::api::ObjectType;
use cltape_format::facts::KernelParam;

/// Text from a trace, with every character that could steer a terminal spelt out.
#[derive(Debug, Clone, Copy)]
pub struct Printable<'a>(pub &'a str);

impl fmt::Display for Printable<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.chars().try_for_each(|c| {
            let reorders = matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
            if c.is_control() || reorders {
                write!(f, "{}", c.escape_default())
            } else {
                f.write_char(c)
            }
        })
    }
}

/// Makes the text printable, breaks it between words, and indents the later lines.
pub fn wrap(text: &str, width: usize, indent: &str) -> String {
    let (mut wrapped, mut column) = (String::new(), 0);
    for word in Printable(text).to_string().split(' ') {
        let length = word.chars().count();
        if column > 0 {
            let fits = column + 1 + length <= width;
            wrapped.extend(if fits { [" ", ""] } else { ["\n", indent] });
            column = if fits { column + 1 } else { indent.len() };
        }
        wrapped += word;
        column += length;
    }
    wrapped
}

/// A size in binary units, to three or four figures: `22400` is `21.9 KiB`.
#[derive(Debug, Clone, Copy)]
pub struct Size(pub u64);

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let step = self.0.checked_ilog(1024).unwrap_or(0);
        let unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][step as usize];
        let figure = self.0 as f64 / 1024_u64.pow(step) as f64;
        let text = format!("{figure:.*}", if figure < 10.0 { 2 } else { 1 });
        f.pad(&format!("{} {unit}", text.trim_end_matches('0').trim_end_matches('.')))
    }
}

/// A number with its thousands set off: `22,400`.
#[derive(Debug, Clone, Copy)]
pub struct Grouped(pub u64);

impl fmt::Display for Grouped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            ..1000 => f.pad(&self.0.to_string()),
            large => f.pad(&format!("{},{:03}", Self(large / 1000), large % 1000)),
        }
    }
}

/// A number of things: `1 call`, `2,000 launches`.
#[derive(Debug, Clone, Copy)]
pub struct Count<'a>(pub u64, pub &'a str);

impl fmt::Display for Count<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ending = match *self {
            Self(1, _) => "",
            Self(_, noun) if noun.ends_with("ch") || noun.ends_with('s') => "es",
            _ => "s",
        };
        write!(f, "{} {}{ending}", Grouped(self.0), self.1)
    }
}

/// A kind of object as it is called in a sentence.
pub fn noun(kind: ObjectType) -> &'static str {
    match kind {
        ObjectType::Mem => "memory object",
        ObjectType::CommandBuffer => "command buffer",
        _ => kind.noun(),
    }
}

/// The first few items, and how many more there are.
pub fn list(items: impl IntoIterator<Item = String>, shown: usize) -> String {
    let mut items = items.into_iter();
    let text = items.by_ref().take(shown).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => text,
        more => format!("{text} and {} more", Grouped(more as u64)),
    }
}

/// Two sizes that differ, in bytes where rounding would hide that.
pub fn contrast(sizes: [u64; 2]) -> [String; 2] {
    match sizes.map(|size| Size(size).to_string()) {
        [a, b] if a == b => sizes.map(|size| Count(size, "byte").to_string()),
        rounded => rounded,
    }
}

/// `a buffer`, `an event`, `an SVM allocation`
pub fn indefinite(noun: &str) -> String {
    let article = if noun.starts_with(['a', 'e', 'i', 'o', 'S']) { "an" } else { "a" };
    format!("{article} {noun}")
}

/// ``0 (`data`)``, or the bare index where the driver gives no names.
pub fn argument_label(index: u64, param: Option<&KernelParam>) -> String {
    match param.filter(|param| !param.name.is_empty()) {
        Some(param) => format!("{index} (`{}`)", param.name),
        None => index.to_string(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelt_out() {
        let text = Printable("a\x1b[2J\n\u{9b}\u{202e}é").to_string();
        assert_eq!(text, r"a\u{1b}[2J\n\u{9b}\u{202e}é");
    }

    #[test]
    fn figures_read_well() {
        let sizes = [0, 100, 22_400, 1200 << 20, u64::MAX].map(|size| Size(size).to_string());
        assert_eq!(sizes, ["0 B", "100 B", "21.9 KiB", "1.17 GiB", "16 EiB"]);
        assert_eq!(Count(1_002_003, "launch").to_string(), "1,002,003 launches");
        assert_eq!(Count(1, "process").to_string(), "1 process");
    }
}
