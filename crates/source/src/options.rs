//! The build options of `clBuildProgram` and `clCompileProgram`.
//!
//! The specification says only that options are separated by spaces, and that a path may be in
//! double quotes. The rest follows what programs rely on: double quotes group and are removed
//! wherever they stand, and a backslash escapes a double quote or a space but is otherwise kept,
//! for the sake of Windows paths. Single quotes group and are kept, as `-DC=' '` is a character.

use std::collections::HashSet;
use std::ops::Range;

use itertools::Itertools;

use crate::directive::without_byte_order_mark;

/// One option, with its operand if it takes one.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct BuildOption<'a> {
    /// The option as the program wrote it.
    pub text: &'a str,
    pub kind: Kind,
}

/// What an option does. Operands are unquoted.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Kind {
    /// `-D`, with `NAME`, `NAME=VALUE` or `NAME(ARGUMENTS)=VALUE`.
    Define(String),
    /// `-U`.
    Undefine(String),
    /// `-I`, and clang's variants of it.
    IncludePath(String),
    /// `-include`, which reads a file as if the source began by including it.
    ForcedInclude(String),
    /// `-cl-std=`.
    Standard(String),
    /// An option known to load files, or to pass on others that could.
    FileAccess,
    /// An option that may reach files, but leaves what kernels compute alone: it asks for a listing
    /// or a report, or tunes LLVM.
    Incidental,
    /// An option known to change only the generated code or the warnings.
    Tuning,
    /// Anything else. Compilers have too many options to rule out that it touches files.
    Other,
}

impl BuildOption<'_> {
    /// Whether it is known to make no compiler load or write a file.
    ///
    /// Drivers split the string in their own ways, some at every space. So no word inside quotes
    /// may pass for an option or for an input file either.
    pub fn is_harmless(&self) -> bool {
        let hides_no_option = |operand: &str| {
            operand.split(char::is_whitespace).skip(1).all(|word| {
                let is_path = word.contains(['/', '\\']);
                let word = word.replace(['"', '\'', '\\'], "");
                let name = word.trim_start_matches('-');
                let is_option = name.len() < word.len() && name.starts_with(char::is_alphabetic);
                !is_option && !word.starts_with('@') && !is_path
            })
        };
        match &self.kind {
            Kind::Define(name) | Kind::Undefine(name) => is_macro(name) && hides_no_option(name),
            Kind::Standard(standard) => is_plain(standard),
            Kind::Tuning => true,
            _ => false,
        }
    }

    /// A sentence for one that is not harmless.
    pub fn why_left_out(&self) -> String {
        let reason = match self.kind {
            Kind::IncludePath(_) | Kind::ForcedInclude(_) => "headers come from the trace",
            Kind::FileAccess | Kind::Incidental => "it can name a file",
            _ => "it is not known to leave files alone",
        };
        format!("the build option {} was left out: {reason}", self.text)
    }

    /// Whether kernels may compute something else without it, once their headers are bundled.
    pub fn can_change_results(&self) -> bool {
        match self.kind {
            Kind::IncludePath(_) | Kind::ForcedInclude(_) | Kind::Incidental => false,
            Kind::Tuning => !is_unportable(self.text),
            // Programs leave one at the end where a path or a list of definitions is empty.
            Kind::Other if ["-I", "-D"].contains(&self.text) => false,
            _ => true,
        }
    }
}

impl Kind {
    /// The name of the macro that it defines or undefines.
    pub(crate) fn macro_name(&self) -> Option<&str> {
        let (Self::Define(operand) | Self::Undefine(operand)) = self else { return None };
        let name = operand.split(|c: char| !c.is_alphanumeric() && c != '_').next()?;
        is_macro(operand).then_some(name)
    }

    /// The directives that do what a `-D` or a `-U` does. Any other option has none.
    pub(crate) fn directives(&self) -> String {
        let Some(name) = self.macro_name() else { return String::new() };
        let Self::Define(operand) = self else { return format!("#undef {name}\n") };
        let operand = operand.replace(['\n', '\r'], " ");
        let (head, value) = operand.split_once('=').unwrap_or((&operand, "1"));
        // A backslash at the end of the value would join the next line to it.
        let gap = if value.trim_end().ends_with('\\') { "\n" } else { "" };
        format!("#undef {name}\n#define {head} {value}\n{gap}")
    }
}

/// A stranger's options, sorted by how they may reach a compiler.
#[derive(Debug, Default)]
pub struct Vetted<'a> {
    pub kept: Vec<BuildOption<'a>>,
    pub left_out: Vec<BuildOption<'a>>,
    /// The definitions that are safe only as directives, where no driver takes them for options.
    preamble: String,
}

impl<'a> Vetted<'a> {
    pub fn new(options: &'a str) -> Self {
        let (mut vetted, mut moved) = (Self::default(), HashSet::new());
        for option in split(options) {
            match option.kind.macro_name() {
                // The last word on a macro counts, and the source has its word after all options.
                Some(name) if !option.is_harmless() || moved.contains(name) => {
                    vetted.preamble += &option.kind.directives();
                    moved.insert(name.to_owned());
                }
                _ if option.is_harmless() => vetted.kept.push(option),
                _ => vetted.left_out.push(option),
            }
        }
        vetted
    }

    pub fn changes_source(&self) -> bool {
        !self.preamble.is_empty()
    }

    /// The source to build with the options that are kept. Its lines keep their numbers.
    pub fn source(&self, source: Vec<u8>) -> Vec<u8> {
        if !self.changes_source() {
            return source;
        }
        [self.preamble.as_bytes(), b"#line 1\n", without_byte_order_mark(&source)].concat()
    }
}

/// What follows from the loss of an option that [can change results](BuildOption::can_change_results).
pub fn why_incomplete(option: &str) -> String {
    format!(
        "the build option {option} was left out and can change results, so later ones prove nothing"
    )
}

/// Splits an option string. Nothing is rejected: judging the options is up to the driver.
pub fn split(options: &str) -> Vec<BuildOption<'_>> {
    let mut position = 0;
    let mut split = Vec::new();
    while let Some((word, mut span)) = read_word(options, &mut position) {
        let word_end = span.end;
        let mut kind = classify(&word, || {
            let (operand, its_span) = read_word(options, &mut position)?;
            span.end = its_span.end;
            Some(operand)
        });
        // Builds take no inputs, so a bare word is the operand of an option that is not listed here.
        let mut ahead = position;
        if span.end == word_end
            && word.starts_with('-')
            && let Some((operand, its_span)) = read_word(options, &mut ahead)
            && let Some(whole) = with_unlisted_operand(&kind, &word, &operand)
        {
            (kind, span.end, position) = (whole, its_span.end, ahead);
        }
        split.push(BuildOption { text: &options[span], kind });
    }
    split
}

/// Joins options into a string, each as the program wrote it.
pub fn join<'a>(options: impl IntoIterator<Item = BuildOption<'a>>) -> String {
    options.into_iter().map(|option| option.text).join(" ")
}

/// Options that only tune a compiler, and that some drivers refuse.
pub fn is_unportable(option: &str) -> bool {
    // A stray number is left over from an option that only its own driver knows.
    option.parse::<u32>().is_ok()
        || option == "-g"
        || UNPORTABLE_PREFIXES.split(' ').any(|prefix| option.starts_with(prefix))
        || intel_name(option)
            .is_some_and(|name| INTEL_WITH_OPERAND.iter().any(|it| name.starts_with(it)))
}

type WithOperand = fn(String) -> Kind;

/// Options whose operand is attached or is the next word.
const WITH_OPERAND: [(&str, WithOperand); 7] = [
    ("-D", Kind::Define),
    ("-U", Kind::Undefine),
    ("-I", include_path),
    ("-isystem", include_path),
    ("-iquote", include_path),
    ("-idirafter", include_path),
    ("-include", |file| Kind::ForcedInclude(unquote_path(file))),
];

/// Options that reach files through the next word. So do `-Xclang` and all its relatives.
const FILE_ACCESS_WITH_OPERAND: &str = "-B -load -plugin -add-plugin -imacros -include-pch \
    -isysroot -ivfsoverlay --config --include --sysroot";

const FILE_ACCESS_PREFIXES: &str = "@ -B -Wa, -Wf, -Wl, -Wp, -imacros -isysroot \
    -ivfsoverlay -fplugin -fpass-plugin -fmodule -fprofile --config --include --sysroot";

/// Intel's `-s` names the source for a debugger.
const INCIDENTAL_WITH_OPERAND: &str = "-o -s -MF -MJ -MQ -MT -mllvm -dependency-file \
    -serialize-diagnostics -igc_opts --output";

const INCIDENTAL_PREFIXES: &str = "-o -M -R -ftime- -fsave- -fdebug- -fdiagnostics- \
    -fcolor-diagnostics -gdwarf -save-temps -dump -igc_opts -Wb, --output --save-temps";

/// From `cl_nv_compiler_options`, but for `-cl-nv-arch`, which NVIDIA does not document.
const NVIDIA_WITH_OPERAND: &str = "-cl-nv-arch -cl-nv-maxrregcount -cl-nv-opt-level";

/// From the option tables of Intel's graphics compiler, which takes each with any of its prefixes.
const INTEL_WITH_OPERAND: [&str; 7] = [
    "exp-register-file-size",
    "gtpin-scratch-area-size",
    "large-grf-kernel",
    "library-compile-simd",
    "num-thread-per-eu",
    "regular-grf-kernel",
    "reqd-eu-thread-count",
];

const INTEL_PREFIXES: [&str; 5] = ["-cl-intel-", "-ze-intel-", "-ze-opt-", "-cl-", "-ze-"];

const TUNING: &str = "-w -g -g0 -g1 -g2 -g3 -gline-tables-only -create-library \
    -enable-link-options -pedantic -legacy -ffast-math -funroll-loops -fvectorize -mcumode \
    -mno-cumode -mwavefrontsize64 -mno-wavefrontsize64";

const TUNING_PREFIXES: &str = "-cl- -W -O -fno- -fbin- -ffp-contract= -fdenormal-fp-math= \
    -ferror-limit= -nv- -qcom- -ze- -spir-std= -std= -fkernel-unroller -fkernel-vectorizer \
    -fregister-allocation=";

/// Those of NVIDIA, Intel, AMD, Qualcomm and Arm, and then those of clang that drivers pass on.
const UNPORTABLE_PREFIXES: &str = "-cl-nv- -nv- \
    -cl-intel- -ze- -cl-fp64-gen- -cl-poison- -cl-take-global-address -cl-match-sincospi \
    -cl-amd -fno-bin- -fbin- -legacy -mwavefrontsize -mcumode -mno- \
    -qcom- -cl-qcom- \
    -cl-arm- -fkernel-unroller -fkernel-vectorizer -fno-kernel- -fregister-allocation= \
    -cl-ext= -O -W -g0 -g1 -g2 -g3 -gline- -pedantic -ferror-limit= -funroll-loops \
    -fno-unroll-loops -fvectorize -fno-vectorize -fno-slp-vectorize -fno-inline";

/// What `-x` may name.
const LANGUAGES: [&str; 3] = ["cl", "clc++", "spir"];

fn classify(word: &str, mut next_word: impl FnMut() -> Option<String>) -> Kind {
    let is_one_of = |list: &str| list.split(' ').any(|option| word == option);
    let starts_with_one_of = |list: &str| list.split(' ').any(|prefix| word.starts_with(prefix));

    if is_one_of(INCIDENTAL_WITH_OPERAND) {
        next_word();
        return Kind::Incidental;
    }
    if is_one_of(NVIDIA_WITH_OPERAND)
        || intel_name(word).is_some_and(|name| INTEL_WITH_OPERAND.contains(&name))
    {
        let is_value = |operand: String| is_plain(&operand) && !operand.starts_with('-');
        return if next_word().is_none_or(is_value) { Kind::Tuning } else { Kind::Other };
    }
    if is_one_of(FILE_ACCESS_WITH_OPERAND) || word.starts_with("-X") {
        next_word();
        return Kind::FileAccess;
    }
    if word == "-x" {
        let is_known = next_word().is_some_and(|language| LANGUAGES.contains(&&*language));
        return if is_known { Kind::Tuning } else { Kind::Other };
    }
    let is_number = word.parse::<u32>().is_ok();
    for (flag, kind) in WITH_OPERAND {
        match word.strip_prefix(flag) {
            Some("") => return next_word().map_or(Kind::Other, kind),
            Some(operand) => return kind(operand.to_owned()),
            None => {}
        }
    }
    if let Some(standard) = word.strip_prefix("-cl-std=") {
        Kind::Standard(standard.to_owned())
    } else if starts_with_one_of(INCIDENTAL_PREFIXES) {
        Kind::Incidental
    } else if starts_with_one_of(FILE_ACCESS_PREFIXES) {
        Kind::FileAccess
    } else if is_number
        || is_one_of(TUNING)
        || (starts_with_one_of(TUNING_PREFIXES) && is_plain(word))
    {
        Kind::Tuning
    } else if is_unportable(word) {
        Kind::Incidental
    } else {
        Kind::Other
    }
}

/// What an option is with the next word, if that can be its operand.
fn with_unlisted_operand(kind: &Kind, option: &str, operand: &str) -> Option<Kind> {
    match kind {
        _ if operand.starts_with(['-', '@']) => None,
        Kind::Tuning if is_unportable(option) && operand.parse::<u32>().is_ok() => {
            Some(Kind::Tuning)
        }
        // Any other word could name a file.
        Kind::Tuning if is_unportable(option) && is_plain(operand) => Some(Kind::Incidental),
        Kind::Incidental | Kind::FileAccess | Kind::Other => Some(kind.clone()),
        _ => None,
    }
}

fn intel_name(option: &str) -> Option<&str> {
    INTEL_PREFIXES.iter().find_map(|prefix| option.strip_prefix(prefix))
}

/// Whether it is one word for any driver, and holds no path.
fn is_plain(word: &str) -> bool {
    word.chars().all(|c| c.is_ascii_alphanumeric() || "-+_=,.".contains(c))
}

pub(crate) fn is_macro(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') && !text.contains('\0')
}

fn include_path(folder: String) -> Kind {
    Kind::IncludePath(unquote_path(folder))
}

fn unquote_path(path: String) -> String {
    match path.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
        Some(inner) => inner.to_owned(),
        None => path,
    }
}

/// The next word from `position` on, which moves past it, and where it was written.
fn read_word(options: &str, position: &mut usize) -> Option<(String, Range<usize>)> {
    let mut rest = options[*position..].trim_ascii_start();
    let start = options.len() - rest.len();
    let mut value = String::new();
    let mut quoted = false;
    while let Some(first) = rest.chars().next().filter(|c| quoted || !c.is_ascii_whitespace()) {
        rest = &rest[first.len_utf8()..];
        match first {
            '"' => quoted = !quoted,
            // Before another option it is the end of a folder's name on Windows.
            '\\' if rest.starts_with(['"', ' ']) && !rest.starts_with(" -") => {
                value.push_str(&rest[..1]);
                rest = &rest[1..];
            }
            '\'' if !quoted => {
                let (through_quote, after) = rest.split_at(rest.find('\'').map_or(0, |i| i + 1));
                value.push(first);
                value.push_str(through_quote);
                rest = after;
            }
            _ => value.push(first),
        }
    }
    *position = options.len() - rest.len();
    (*position > start).then_some((value, start..*position))
}
