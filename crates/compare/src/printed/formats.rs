//! What the `printf` calls in a trace's sources say about how their output may vary.

use cltape_format::api::Arg;
use cltape_format::read::{EventKind, Trace};
use cltape_format::record::Fact;
use cltape_format::{Data, Value};

/// `crates/export/runtime/printed.h` has the same fields.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Formats {
    /// Whether any source or binary names the function.
    pub exist: bool,
    /// Whether a call may leave its line open, for other work-items to continue.
    pub split_lines: bool,
    pub print_addresses: bool,
    /// Whether values may be dealt out in the order in which work-items arrive.
    pub follow_atomics: bool,
    /// The fewest decimals that a number is rounded to.
    pub least_decimals: usize,
}

impl Default for Formats {
    fn default() -> Self {
        let (exist, split_lines, print_addresses, follow_atomics) = Default::default();
        Self { exist, split_lines, print_addresses, follow_atomics, least_decimals: 6 }
    }
}

impl Formats {
    pub fn of(trace: &Trace) -> Self {
        let mut formats = Self::default();
        let text_of = |data: &Data| {
            String::from_utf8_lossy(&trace.read_code(data).unwrap_or_default()).into_owned()
        };
        for event in trace.events() {
            match &event.kind {
                EventKind::Enter(call) => {
                    let args = call.args();
                    let binaries = args.get(Arg::binaries).list().iter();
                    let code = binaries.chain([args.get(Arg::strings), args.get(Arg::il)]);
                    code.filter_map(Value::data).for_each(|data| formats.read(&text_of(data)));
                    if call.action().runs_compiler() {
                        formats.read(&args.get(Arg::options).text());
                    }
                }
                EventKind::Fact(fact) if matches!(**fact, Fact::Headers(_)) => {
                    fact.data().into_iter().for_each(|data| formats.read(&text_of(data)));
                }
                _ => {}
            }
        }
        formats
    }

    fn read(&mut self, code: &str) {
        self.follow_atomics |= code.contains("atomic_") || code.contains("atom_");
        for (at, name) in code.match_indices("printf") {
            // As in the pragma for `cl_amd_printf`.
            if code[..at].ends_with('_') {
                continue;
            }
            self.exist = true;
            match literal(&code[at + name.len()..]) {
                Some(format) => self.read_format(&format),
                // A binary, or a macro.
                None => (self.split_lines, self.least_decimals) = (true, 1),
            }
        }
    }

    fn read_format(&mut self, format: &str) {
        self.split_lines |= !format.ends_with("\\n");
        for conversion in format.replace("%%", "").split('%').skip(1) {
            let rest = conversion.trim_start_matches(|c| "-+ #0123456789".contains(c));
            self.print_addresses |= rest.starts_with('p');
            if let Some(rest) = rest.strip_prefix('.') {
                let (digits, rest) =
                    rest.split_at(rest.find(|c: char| !c.is_ascii_digit()).unwrap_or(0));
                // For `%g` they are digits, of which some stand before the point.
                let is_general =
                    rest.trim_start_matches(|c| "vhl123468".contains(c)).starts_with(['g', 'G']);
                let decimals = if is_general { 1 } else { digits.parse().unwrap_or(0) };
                self.least_decimals = self.least_decimals.min(decimals);
            }
        }
    }
}

/// The first argument of a call, as it is written, if it is made of string literals alone.
fn literal(call: &str) -> Option<String> {
    let (mut rest, mut format) = (call.trim_start().strip_prefix('(')?.trim_start(), String::new());
    while let Some(inside) = rest.strip_prefix('"') {
        let mut is_escaped = false;
        let end = inside.find(|c| {
            let is_end = c == '"' && !is_escaped;
            is_escaped = c == '\\' && !is_escaped;
            is_end
        })?;
        format += &inside[..end];
        rest = inside[end + 1..].trim_start();
    }
    rest.starts_with([',', ')']).then_some(format)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(code: &str) -> Formats {
        let mut formats = Formats::default();
        formats.read(code);
        formats
    }

    #[test]
    fn only_literal_formats_that_end_their_lines_keep_lines_whole() {
        assert!(!of(r#"printf ("a \" %d" "\n", 1); printf("b\n");"#).split_lines);
        for code in [r#"printf("%d ", 1)"#, "printf(FORMAT, 1)", r#"printf("a\n" TAIL)"#] {
            assert!(of(code).split_lines, "{code}");
        }
        assert!(!of("#pragma OPENCL EXTENSION cl_amd_printf : enable").exist);
    }

    #[test]
    fn conversions_tell_of_addresses_and_decimals() {
        let plain = of(r#"printf("100%%plain %8f\n")"#);
        assert_eq!((plain.print_addresses, plain.least_decimals), (false, 6));
        let other = of(r#"printf("%-8.2v4hlf %12p %.9f\n")"#);
        assert_eq!((other.print_addresses, other.least_decimals), (true, 2));
    }
}
