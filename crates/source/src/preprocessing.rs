//! Expands a unit's macros with the `clang` program, as a device's compiler would.
//!
//! libclang has no call that prints preprocessed text.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fs;
use std::path::Path;
use std::process::Command;

use crate::syntax::{LineMarks, Lines};
use crate::virtual_files::{self, NAMED_FOLDER};
use crate::{Error, Target, Unit, directive, options};

/// What a device's compiler expands some names to. `None` stands for one that is no macro there.
pub type DeviceMacros = BTreeMap<String, Option<String>>;

/// Names that belong to the preprocessor itself.
const OWN_WORDS: [&str; 6] =
    ["defined", "__VA_ARGS__", "__VA_OPT__", "__FILE__", "__LINE__", "__COUNTER__"];

impl Unit {
    /// The names that can decide which branch of an `#if` is taken.
    pub fn tested_names(&self) -> BTreeSet<String> {
        self.tested_words().into_iter().filter(|word| is_name(word)).collect()
    }

    /// Whether a branch can depend on more than those names: on one that is pasted together, or on
    /// a question such as `__has_builtin`.
    pub(crate) fn has_hidden_tests(&self) -> bool {
        let asks = |word: &str| word.starts_with("__has_") && word != "__has_include";
        self.tested_words().iter().any(|word| word == "##" || asks(word))
    }

    /// The tokens of all conditions, and of the macros that they expand.
    fn tested_words(&self) -> BTreeSet<String> {
        let options = options::split(&self.options);
        let defined: String = options.iter().map(|option| option.kind.directives()).collect();
        let (mut tested, mut expanded) = (BTreeSet::new(), Vec::new());
        let mut bodies = HashMap::<_, Vec<_>>::new();
        for found in self.texts().chain([defined.as_bytes()]).flat_map(directive::scan) {
            let mut words = found.operand.into_iter().map(|token| token.text);
            match &*found.name {
                "ifdef" | "ifndef" | "elifdef" | "elifndef" => tested.extend(words),
                "if" | "elif" => {
                    while let Some(word) = words.next() {
                        match &*word {
                            "defined" => tested.extend(words.find(|word| word != "(")),
                            _ => expanded.push(word),
                        }
                    }
                }
                "define" => {
                    bodies.entry(words.next().unwrap_or_default()).or_default().extend(words)
                }
                _ => {}
            }
        }
        while let Some(word) = expanded.pop() {
            expanded.extend(bodies.remove(&word).into_iter().flatten());
            tested.insert(word);
        }
        tested
    }
}

fn is_name(word: &str) -> bool {
    let is_own = OWN_WORDS.contains(&word) || word.starts_with("__has_") || word == "_Pragma";
    options::is_macro(word)
        && word.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_')
        && !is_own
}

pub(crate) fn preprocess(
    (clang, scratch): (&Path, &Path),
    unit: &Unit,
    target: &Target,
    macros: &DeviceMacros,
) -> Result<(String, Lines), Error> {
    let mut files = virtual_files::files(unit)?;
    let marks = LineMarks::add_to(&mut files);
    let folder = tempfile::tempdir_in(scratch).map_err(Error::not_run)?;
    let mut roots = Vec::new();
    for (index, file) in files.iter().enumerate() {
        let path = folder.path().join(index.to_string());
        fs::write(&path, &file.text).map_err(Error::not_run)?;
        roots.push(("file", &*file.virtual_path, path));
    }
    // The source exists only in the overlay, so clang cannot carry on without that.
    let overlay = virtual_files::overlay(&roots, scratch)?;
    let options = options::split(&unit.options);
    let language = target.arguments(&options);
    let own_definitions = options.iter().filter(|it| it.kind.macro_name().is_some());
    let output = Command::new(clang)
        .args(["-cc1", "-E", "-triple", "spir64", "-x", "cl", "-undef", "-w", "-I", NAMED_FOLDER])
        .args(["-U__OPENCL_C_VERSION__", "-Wno-everything"])
        .args(language.iter().filter(|it| it.starts_with("-cl-std=")))
        .args(macros.iter().map(definition))
        .args(own_definitions.filter_map(crate::target::allowed))
        .arg("-ivfsoverlay")
        .args([overlay.path(), Path::new(&files[0].virtual_path)])
        .output()
        .map_err(|error| Error::not_run(format!("{}: {error}", clang.display())))?;
    if !output.status.success() {
        let errors = String::from_utf8_lossy(&output.stderr);
        let first = errors.lines().find_map(|line| Some(line.split_once("error: ")?.1));
        return Err(Error::Unreadable(first.unwrap_or("the preprocessor failed").to_owned()));
    }
    Ok(marks.read(&String::from_utf8_lossy(&output.stdout)))
}

/// A macro that is no integer counts as defined, and stays in the text for the device to expand.
fn definition((name, expansion): (&String, &Option<String>)) -> String {
    match expansion {
        None => format!("-U{name}"),
        Some(text) if is_integer(text) => format!("-D{name}={text}"),
        Some(_) => format!("-D{name}={name}"),
    }
}

pub(crate) fn is_integer(expansion: &str) -> bool {
    let words = expansion.split(|it: char| " ()+-*<>|".contains(it)).filter(|it| !it.is_empty());
    let is_number = |word: &str| {
        word.starts_with(|it: char| it.is_ascii_digit())
            && word.bytes().all(|it| it.is_ascii_alphanumeric())
    };
    words.clone().count() > 0 && words.clone().all(is_number)
}
