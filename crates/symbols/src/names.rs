//! What a binary's debug information, or else its symbols, say of an address.

use std::cell::OnceCell;

use addr2line::Context;
use addr2line::gimli::{Dwarf, EndianSlice, NativeEndian};
use cltape_format::notes::Caller;
use cpp_demangle::DemangleOptions;
use object::{BinaryFormat, Object, ObjectSymbol, SymbolKind};

type DwarfSlice<'a> = EndianSlice<'a, NativeEndian>;

/// Templates can make a name run to kilobytes.
const MAX_NAME: usize = 200;

const LAYER_EXPORT: &str = "clGetLayerInfo";

pub struct SymbolNames<'a> {
    code: &'a object::File<'a>,
    debug: &'a object::File<'a>,
    lines: Option<Context<DwarfSlice<'a>>>,
    /// By their starts.
    functions: OnceCell<Vec<object::Symbol<'a, 'a>>>,
    /// Whether it is a loader layer, through which calls only pass.
    pub is_layer: bool,
}

impl<'a> SymbolNames<'a> {
    pub fn new(
        code: &'a object::File<'a>,
        debug: &'a object::File<'a>,
        dwarf: Option<Dwarf<DwarfSlice<'a>>>,
    ) -> Self {
        let mut exports = code.dynamic_symbols().filter(|symbol| symbol.is_definition());
        let is_layer = exports.any(|symbol| symbol.name() == Ok(LAYER_EXPORT))
            || code.format() == BinaryFormat::Pe && dll_exports(code, LAYER_EXPORT);
        let lines = dwarf.and_then(|dwarf| Context::from_dwarf(dwarf).ok());
        Self { code, debug, lines, functions: OnceCell::new(), is_layer }
    }

    /// The functions that an address is in: those that were inlined there first. There is at
    /// least one, though nothing may be known of it.
    pub fn at(&self, address: u64) -> Vec<Caller> {
        // A DLL's addresses count from its base, and those in its debug information do not.
        let (mut places, linked) = (Vec::new(), address + self.code.relative_address_base());
        let lookup = self.lines.as_ref().map(|lines| lines.find_frames(linked).skip_all_loads());
        if let Some(Ok(mut frames)) = lookup {
            while let Ok(Some(frame)) = frames.next() {
                let name = frame.function.as_ref().and_then(|function| function.raw_name().ok());
                let location = frame.location.and_then(|at| at.file.zip(at.line));
                let (file, line) = location.map(|(file, line)| (file.to_owned(), line)).unzip();
                let function = name.as_deref().map(demangle);
                places.push(Caller { file, line, function, address, ..Caller::default() });
            }
        }
        let mut outermost = places.pop().unwrap_or(Caller { address, ..Caller::default() });
        outermost.function = outermost.function.or_else(|| self.symbol_at(linked).map(demangle));
        places.push(outermost);
        places
    }

    /// Only a symbol that covers the address counts: in a stripped file the nearest is another's.
    fn symbol_at(&self, address: u64) -> Option<&str> {
        let functions = self.functions.get_or_init(|| {
            let symbols = self.debug.symbols().chain(self.code.dynamic_symbols());
            let mut functions: Vec<_> =
                symbols.filter(|it| it.kind() == SymbolKind::Text).collect();
            functions.retain(|function| function.size() > 0 && function.name().is_ok());
            functions.sort_by_key(ObjectSymbol::address);
            functions
        });
        let nearest = functions[..functions.partition_point(|f| f.address() <= address)].last()?;
        if address - nearest.address() < nearest.size() { nearest.name().ok() } else { None }
    }
}

fn dll_exports(dll: &object::File<'_>, name: &str) -> bool {
    let mut exports = dll.exports().into_iter().flatten().flatten();
    exports.any(|export| export.name().name() == Some(name.as_bytes()))
}

/// Without parameters, and without the suffix of a compiler's clone, such as `.constprop.0`.
fn demangle(symbol: &str) -> String {
    let name = rustc_demangle::try_demangle(symbol).map(|name| format!("{name:#}"));
    let name = name.unwrap_or_else(|_| {
        let symbol = symbol.split('.').next().unwrap_or(symbol);
        let options = DemangleOptions::new().no_params().no_return_type();
        // The mangling of types would take a function `f` for `float`.
        let parsed = cpp_demangle::Symbol::new(symbol).ok().filter(|_| symbol.starts_with("_Z"));
        let name = parsed.and_then(|parsed| parsed.demangle_with_options(&options).ok());
        name.unwrap_or_else(|| symbol.to_owned())
    });
    match name.char_indices().nth(MAX_NAME) {
        Some((end, _)) => format!("{}…", &name[..end]),
        None => name,
    }
}
