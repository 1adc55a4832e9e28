//! The statements that compare what kernels print.

use std::collections::BTreeMap;

use cltape_compare::printed::{Formats, is_cut_short, recorded};
use cltape_format::limits;
use cltape_format::read::Trace;

use super::Translator;
use crate::Result;
use crate::code::code;
use crate::files::Bytes;
use crate::loops::Topic;
use crate::runtime::Runtime;

pub struct KernelOutput {
    formats: Formats,
    /// By process.
    texts: BTreeMap<u32, Vec<u8>>,
}

impl KernelOutput {
    /// `None` where no kernel can have printed.
    pub fn of(trace: &Trace) -> Option<Self> {
        let (formats, texts) = (Formats::of(trace), recorded(trace));
        let is_possible = formats.exist || texts.values().any(|text| !text.is_empty());
        is_possible.then_some(Self { formats, texts })
    }
}

impl Translator<'_, '_, '_> {
    pub fn capture_printed(&mut self) {
        if self.shared.printed.is_some() {
            self.need(Runtime::Printed);
            self.emit(Topic::Setup, code!("capture_printed();"));
        }
    }

    pub fn compare_printed(&mut self, process: u32) -> Result {
        let Some(KernelOutput { formats, texts }) = &self.shared.printed else { return Ok(()) };
        let text = texts.get(&process).filter(|text| text.len() <= limits::PRINTED);
        let (size, decimals) = (text.map_or(0, Vec::len), formats.least_decimals);
        let file = text.map(|text| self.shared.files.data.add("printed", Bytes::Made(text)));
        let expected = match file.transpose()? {
            Some(Some(file)) => file,
            Some(None) => code!("zeros($)", size.max(1).to_string()),
            None => code!("NULL"),
        };
        let flags = [
            ("split_lines", formats.split_lines),
            ("print_addresses", formats.print_addresses),
            ("follow_atomics", formats.follow_atomics),
            ("is_cut_short", is_cut_short(self.process)),
        ];
        let flags = flags.iter().filter(|flag| flag.1).map(|flag| format!(", .{} = true", flag.0));
        let rest = format!("{size}, .least_decimals = {decimals}{}", flags.collect::<String>());
        self.emit(Topic::Transfer, code!("EXPECT_PRINTED($, $);", expected, rest));
        Ok(())
    }
}
