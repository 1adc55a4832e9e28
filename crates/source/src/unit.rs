//! A recorded build, and how to make it independent of the machine that it was recorded on.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use cltape_format::api::Arg;
use cltape_format::includes::{Directive, Includes};
use cltape_format::{Call, Value};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use crate::directive::{self, HeaderName, Token, without_byte_order_mark};

/// The inputs of one `clBuildProgram` or `clCompileProgram`. None of them is trusted.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Unit {
    #[serde(with = "serde_bytes")]
    pub source: Vec<u8>,
    pub options: String,
    pub includes: Includes<ByteBuf>,
    /// The headers that `clCompileProgram` was given: each one's name and text.
    pub named_headers: Vec<(String, Vec<u8>)>,
}

/// A unit's source and files, including one another by generated names.
///
/// Build it with the files' folder as the only `-I`, with no `-include`, and with the unit's
/// named headers.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Relocated {
    pub source: Vec<u8>,
    files: Vec<Vec<u8>>,
    /// The number of lines that stand before the source's first, in place of `-include`.
    pub(crate) preamble_lines: u32,
}

/// A unit whose directives do not fit its files.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum InvalidUnit {
    #[error("a recorded #include refers to file {0}, which the trace does not hold")]
    NoSuchFile(u32),
    #[error("a recorded #include at bytes {start}..{end} overlaps another or is outside its file")]
    Misplaced { start: u32, end: u32 },
}

impl Unit {
    /// Replaces each recorded directive by one that names a generated file. Lines keep their
    /// numbers.
    pub fn relocate(&self) -> Result<Relocated, InvalidUnit> {
        let Includes { files, directives, .. } = &self.includes;
        let checked = |index: u32| match index as usize {
            valid if valid < files.len() => Ok(valid),
            _ => Err(InvalidUnit::NoSuchFile(index)),
        };
        let (mut forced, mut in_source) = (Vec::new(), Vec::new());
        let mut in_files = vec![Vec::new(); files.len()];
        for directive in directives {
            checked(directive.file)?;
            match directive.within {
                Some(index) => in_files[checked(index)?].push(directive),
                None if (directive.start, directive.end) == (0, 0) => forced.push(directive),
                None => in_source.push(directive),
            }
        }

        let mut source = redirect(&self.source, in_source)?;
        let mut preamble_lines = 0;
        if !forced.is_empty() {
            let lines: Vec<_> = forced.into_iter().map(replacement).collect();
            let preamble = lines.join("\n") + "\n#line 1\n";
            source = [preamble.as_bytes(), without_byte_order_mark(&source)].concat();
            preamble_lines = lines.len() as u32 + 1;
        }
        let files = files.iter().zip(in_files).map(|(file, own)| redirect(&file.contents, own));
        Ok(Relocated { source, files: files.collect::<Result<_, _>>()?, preamble_lines })
    }

    /// Its source for `None`, or else the included file with this index.
    pub fn text(&self, file: Option<u32>) -> &[u8] {
        let included = |index| self.includes.files.get(index as usize).map(|it| &it.contents[..]);
        file.map_or(Some(&self.source[..]), included).unwrap_or_default()
    }

    /// The included files and then the named headers, each with what it was called.
    pub fn headers(&self) -> impl Iterator<Item = (&str, &[u8])> {
        let included = self.includes.files.iter().map(|it| (&*it.path, &it.contents[..]));
        included.chain(self.named_headers.iter().map(|(name, text)| (&**name, &text[..])))
    }

    /// Its headers, and then its source.
    pub fn texts(&self) -> impl Iterator<Item = &[u8]> {
        self.headers().map(|(_, text)| text).chain([&self.source[..]])
    }

    /// The bytes of its source and its included files.
    pub fn size(&self) -> usize {
        self.source.len()
            + self.includes.files.iter().map(|file| file.contents.len()).sum::<usize>()
    }

    /// Replaces one of its texts. An `#include` that reads as before leads where it did. Returns the
    /// others, each with the name that it asks for and with no file yet.
    pub fn replace_text(&mut self, file: Option<u32>, text: Vec<u8>) -> Vec<(String, Directive)> {
        let inclusions = |text| directive::scan(text).into_iter().filter(|it| it.is_inclusion());
        let is_own = |it: &Directive| it.within == file && it.end > 0;
        let (own, mut kept): (Vec<_>, _) =
            std::mem::take(&mut self.includes.directives).into_iter().partition(is_own);
        let led_to = inclusions(self.text(file)).filter_map(|old| {
            let recorded = own.iter().find(|it| it.start as usize == old.span.start)?;
            Some((directive::spell(&old.operand), recorded.file))
        });
        let (led_to, mut unknown): (HashMap<_, _>, _) = (led_to.collect(), Vec::new());
        for new in inclusions(&text) {
            let (start, end) = (new.span.start as u32, new.span.end as u32);
            let leading_to = |target| Directive { within: file, start, end, file: target };
            match led_to.get(&directive::spell(&new.operand)) {
                Some(&target) => kept.push(leading_to(target)),
                None => {
                    unknown.extend(HeaderName::of(&new.operand).map(|it| (it.text, leading_to(0))))
                }
            }
        }
        self.includes.directives = kept;
        match file.and_then(|index| self.includes.files.get_mut(index as usize)) {
            Some(included) => included.contents = text.into(),
            None => self.source = text,
        }
        unknown
    }

    /// Why the unit may lack files that its build needs, one sentence each.
    ///
    /// To the recorded gaps this adds those inside named headers, whose files are not recorded.
    pub fn gaps(&self) -> Vec<String> {
        let mut gaps = self.includes.gaps.clone();
        for (header, text) in &self.named_headers {
            let outside = directive::scan(text)
                .into_iter()
                .find(|lookup| lookup.is_inclusion() && !self.supplies(header, &lookup.operand));
            gaps.extend(outside.map(|lookup| {
                let line = directive::line_number(text, lookup.span.start);
                format!("{header}:{line}: files that a named header includes are not recorded")
            }));
        }
        gaps
    }

    /// Whether it names a macro that `-cl-std` sets. Any other source either means the same in an
    /// older standard, or does not compile there.
    pub fn asks_for_standard(&self) -> bool {
        self.texts().chain([self.options.as_bytes()]).any(|text| {
            let text = String::from_utf8_lossy(text);
            text.contains("__OPENCL_C_VERSION__") || text.contains("__opencl_c_")
        })
    }

    /// Whether a directive in the named header `within` leads to another named header.
    fn supplies(&self, within: &str, operand: &[Token]) -> bool {
        let Some(name) = HeaderName::of(operand) else { return false };
        let folder = within.trim_end_matches(|c| c != '/');
        self.named_headers.iter().any(|(supplied, _)| {
            name.matches(supplied) || supplied.strip_prefix(folder).is_some_and(|s| name.matches(s))
        })
    }
}

impl Relocated {
    /// Each file's generated name and text, in the order of the unit's files.
    pub fn files(&self) -> impl Iterator<Item = (String, &[u8])> {
        self.files.iter().enumerate().map(|(index, text)| (file_name(index), text.as_slice()))
    }

    /// Writes the files into `folder`. Nothing there is overwritten, and no link is followed.
    pub fn write_files(&self, folder: &Path) -> io::Result<()> {
        self.files()
            .try_for_each(|(name, text)| File::create_new(folder.join(name))?.write_all(text))
    }
}

fn redirect(text: &[u8], mut directives: Vec<&Directive>) -> Result<Vec<u8>, InvalidUnit> {
    directives.sort_by_key(|directive| directive.start);
    let mut redirected = Vec::with_capacity(text.len());
    let mut copied = 0;
    for directive in directives {
        let (start, end) = (directive.start as usize, directive.end as usize);
        let (Some(before), Some(replaced @ [_, ..])) =
            (text.get(copied..start), text.get(start..end))
        else {
            return Err(InvalidUnit::Misplaced { start: directive.start, end: directive.end });
        };
        redirected.extend_from_slice(before);
        redirected.extend_from_slice(replacement(directive).as_bytes());
        redirected.extend(replaced.iter().filter(|byte| matches!(byte, b'\r' | b'\n')));
        copied = end;
    }
    redirected.extend_from_slice(&text[copied..]);
    Ok(redirected)
}

fn replacement(directive: &Directive) -> String {
    format!("#include \"{}\"", file_name(directive.file as usize))
}

fn file_name(index: usize) -> String {
    format!("cltape-include-{index}.h")
}

/// Drivers write named headers to files of those names, in a folder of their own.
pub fn check_header_names(call: &Call) -> Result<(), String> {
    let leads_out = |name: &str| {
        let has_drive = name.as_bytes().get(1) == Some(&b':');
        has_drive
            || name.starts_with(['/', '\\'])
            || name.split(['/', '\\', '\0']).any(|part| part == "..")
    };
    let mut names = call.args().get(Arg::header_names).list().iter().map(Value::text);
    names.find(|name| leads_out(name)).map_or(Ok(()), |name| {
        let function = call.function;
        Err(format!(
            "in {function}, a driver could write the header `{name}` outside its own folder"
        ))
    })
}
