//! Takes the functions that no launched kernel needs out of a source.
//!
//! The result must build on other devices too, which take other branches of `#if`. So a function
//! stays if any text that stays names it, and wherever its bounds are in doubt.

use std::collections::{HashMap, HashSet};
use std::ops::Range;

use crate::clang::{Cursor, CursorKind, FilePosition, Visit};
use crate::directive::{self, Lexeme};
use crate::virtual_files::{Compiled, VirtualFiles};
use crate::{Error, Target, Unit};

/// A text of the unit.
struct SourceFile<'u> {
    index: Option<u32>,
    text: &'u [u8],
    lexemes: Vec<Lexeme>,
    line_starts: Vec<usize>,
    /// The functions and prototypes that could go, each by its name and its lexemes.
    removable: Vec<(String, Range<usize>)>,
}

pub(crate) fn prune(
    compiler: &VirtualFiles<'_>,
    unit: &Unit,
    target: &Target,
    kernels: Vec<String>,
) -> Result<Unit, Error> {
    let compiled = compile_cleanly(compiler, unit, target)?;
    let indices = [None].into_iter().chain((0..unit.includes.files.len() as u32).map(Some));
    let mut files: Vec<_> = indices.map(|index| SourceFile::of(unit, index)).collect();
    // These count what stands above them, and a `#line` of the source's own would be overruled.
    let has = |word: &str| {
        files.iter().any(|file| file.words(0..file.lexemes.len()).any(|it| it == word))
    };
    let mut directives =
        files.iter().flat_map(|file| &file.lexemes).filter_map(|it| it.directive.as_ref());
    if has("__COUNTER__")
        || (has("__LINE__")
            && directives.any(|it| it.name == "line" || it.name.parse::<u32>().is_ok()))
    {
        return Ok(unit.clone());
    }
    // For each removable function, the names that it mentions.
    let (mut mentions, mut needed) = (HashMap::<_, Vec<_>>::new(), kernels);
    for function in compiled.translation.functions() {
        // A macro can paste together a name that the text does not show.
        mentions.entry(function.name()).or_default().extend(callees(function));
        match bounds(function, &compiled, &files) {
            Some((file, lexemes)) => files[file].removable.push((function.name(), lexemes)),
            None => needed.push(function.name()),
        }
    }
    for file in &mut files {
        // A header that is included twice declares its functions twice.
        file.removable.sort_by_key(|(_, lexemes)| lexemes.start);
        file.removable.dedup();
        let mut end = 0;
        for (name, lexemes) in &file.removable {
            needed.extend(file.words(end..lexemes.start.max(end)));
            mentions.entry(name.clone()).or_default().extend(file.words(lexemes.clone()));
            end = lexemes.end;
        }
        needed.extend(file.words(end..file.lexemes.len()));
    }
    let others = unit.named_headers.iter().map(|(_, text)| &text[..]);
    needed.extend(others.chain([unit.options.as_bytes()]).flat_map(words));
    let mut kept = HashSet::new();
    while let Some(name) = needed.pop() {
        needed.extend(mentions.remove(&name).into_iter().flatten());
        kept.insert(name);
    }
    let mut pruned = unit.clone();
    for file in &files {
        pruned.replace_text(file.index, file.without(|name| !kept.contains(name)));
    }
    compile_cleanly(compiler, &pruned, target).map(|_| pruned)
}

fn compile_cleanly(
    with: &VirtualFiles<'_>,
    unit: &Unit,
    target: &Target,
) -> Result<Compiled, Error> {
    let compiled = with.compile(unit, target)?;
    match compiled.translation.errors().into_iter().next() {
        Some(error) => Err(Error::DoesNotCompile(error.message)),
        None => Ok(compiled),
    }
}

fn callees(function: Cursor<'_>) -> Vec<String> {
    let mut names = Vec::new();
    function.visit(|node| {
        names.extend((node.kind() == CursorKind::Call).then(|| node.name()));
        Visit::Enter
    });
    names
}

fn words(text: &[u8]) -> Vec<String> {
    let words = text.split(|&byte| !byte.is_ascii_alphanumeric() && byte != b'_');
    words.map(|word| String::from_utf8_lossy(word).into_owned()).collect()
}

/// The file and the lexemes of a function that is written out, and not made by a macro.
fn bounds(
    function: Cursor<'_>,
    compiled: &Compiled,
    files: &[SourceFile<'_>],
) -> Option<(usize, Range<usize>)> {
    let place = |position: FilePosition| {
        let (file, line) = compiled.line_of(&position)?;
        let start = files.get(file)?.line_starts.get(line.checked_sub(1)? as usize)?;
        let offset = start + position.column as usize - 1;
        Some((file, files[file].lexemes.partition_point(|it| it.span.start < offset)))
    };
    let ((index, name), (end_file, mut end)) =
        (place(function.position()?)?, place(function.extent()?.1)?);
    let file = &files[index];
    end += usize::from(function.definition() != Some(function));
    let ends_declaration = |at: usize| matches!(file.spelling(at), b";" | b"}");
    let is_directive = |at: usize| file.lexemes[at].directive.is_some();
    if end_file != index || file.spelling(name) != function.name().as_bytes() {
        return None;
    }
    // Macros before it may expand to nothing here, and attributes may stand in a branch above it.
    let start =
        (0..name).rfind(|&at| ends_declaration(at) || is_directive(at)).map_or(0, |at| at + 1);
    let stands_alone = (0..start).rfind(|&at| !is_directive(at)).is_none_or(ends_declaration);
    let is_whole =
        start <= place(function.extent()?.0)?.1 && name < end && ends_declaration(end - 1);
    (stands_alone && is_whole && is_self_contained(&file.lexemes[start..end]))
        .then_some((index, start..end))
}

/// Whether no directive in them has an effect outside.
fn is_self_contained(lexemes: &[Lexeme]) -> bool {
    let mut directives = lexemes.iter().filter_map(|it| it.directive.as_ref());
    let depth = directives.try_fold(0_u32, |depth, directive| match &*directive.name {
        "if" | "ifdef" | "ifndef" => Some(depth + 1),
        "endif" => depth.checked_sub(1),
        "else" | "elif" if depth > 0 => Some(depth),
        "pragma" if directive.operand.first().is_some_and(|it| it.text != "OPENCL") => Some(depth),
        _ => None,
    });
    depth == Some(0)
}

impl<'u> SourceFile<'u> {
    fn of(unit: &'u Unit, index: Option<u32>) -> Self {
        let text = unit.text(index);
        let breaks = (0..text.len()).filter(|&at| text[at] == b'\n');
        let line_starts = [0].into_iter().chain(breaks.map(|at| at + 1)).collect();
        Self { index, text, lexemes: directive::lexemes(text), line_starts, removable: Vec::new() }
    }

    fn spelling(&self, lexeme: usize) -> &[u8] {
        self.lexemes.get(lexeme).map_or(&[], |it| &self.text[it.span.clone()])
    }

    fn words(&self, lexemes: Range<usize>) -> impl Iterator<Item = String> {
        lexemes.flat_map(|at| words(self.spelling(at)))
    }

    /// A `#line` takes the place of each run of functions that go.
    fn without(&self, goes: impl Fn(&str) -> bool) -> Vec<u8> {
        let mut gaps = Vec::<Range<usize>>::new();
        for (_, lexemes) in self.removable.iter().filter(|(name, _)| goes(name)) {
            match gaps.last_mut() {
                Some(gap) if gap.end >= lexemes.start => gap.end = lexemes.end,
                _ => gaps.push(lexemes.clone()),
            }
        }
        let (mut text, mut copied) = (Vec::new(), 0);
        for gap in gaps {
            text.extend_from_slice(&self.text[copied..self.lexemes[gap.start].lead]);
            copied = self.lexemes.get(gap.end).map_or(self.text.len(), |next| next.lead);
            text.extend(text.last().is_some_and(|&last| last != b'\n').then_some(b'\n'));
            if copied < self.text.len() {
                let line = self.line_starts.partition_point(|&start| start <= copied);
                text.extend(format!("#line {line}\n").bytes());
            }
        }
        [&text, &self.text[copied..]].concat()
    }
}
