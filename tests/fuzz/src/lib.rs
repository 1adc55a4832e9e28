//! What the fuzzers and the seeded tests do with an input. None of it may panic or hang.
//!
//! Each function returns whether the input got as far as being read.

pub mod forge;

use std::fs;
use std::hint::black_box;
use std::io::Write;
use std::sync::LazyLock;

use cltape_analyzer::{AnalysisOptions, RunHistory, Style, TextReport};
use cltape_format::read::{EventKind, Trace};
use cltape_model::profile::{self, Profile};
use cltape_source::{Compiler, Inspector};
use tempfile::NamedTempFile;

pub fn file_of(bytes: &[u8]) -> NamedTempFile {
    let mut file = NamedTempFile::new().expect("a temporary file");
    file.write_all(bytes).expect("room for it");
    file
}

/// A whole file, packed or not, whose checksums are put right.
pub fn reader(input: &[u8]) -> bool {
    let mut bytes = input.to_vec();
    forge::mend(&mut bytes);
    let file = file_of(&bytes);
    let Ok(trace) = Trace::open(file.path()) else { return false };
    for event in trace.events() {
        if let EventKind::Enter(call) = event.kind {
            let data = call.values.iter().filter_map(|value| value.data());
            data.for_each(|data| drop(trace.read_code(data)));
        }
    }
    trace.check_data();
    black_box(trace.flaws());
    true
}

/// Lanes of records, for the model, every rule and every report.
pub fn rules(input: &[u8]) -> bool {
    static CARDS: LazyLock<Vec<Profile>> = LazyLock::new(profile::built_in);
    let file = file_of(&forge::trace(&forge::lanes_from_bytes(input), false));
    let traces = [Trace::open(file.path()).expect("its header is sound")];
    let profile = CARDS.get(input.len() % (2 * CARDS.len()));
    // With no command, no source can be read, and no child is started.
    let (sources, mut history) =
        (Inspector::new(&Compiler::new(Vec::new())), RunHistory::new(&traces));
    let options = AnalysisOptions { profile, ..AnalysisOptions::default() };
    let Ok(report) = cltape_analyzer::analyze(&traces, &options, &sources, Some(&mut history))
    else {
        return false;
    };
    let text = TextReport(&report, Style::Plain).to_string();
    assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
    black_box(serde_json::to_string(&cltape_analyzer::sarif(&report, "/".as_ref())).is_ok());
    black_box(cltape_analyzer::html(&report, &history));
    true
}

/// What somebody has pasted.
pub fn profile(input: &[u8]) -> bool {
    let read = profile::read(file_of(input).path());
    read.map(|profile| black_box(profile.lacking())).map_err(|error| error.to_string()).is_ok()
}

/// The inputs that a trace gives to [`reader`] and to [`rules`].
pub fn seeds_of(path: &std::path::Path) -> [Vec<u8>; 2] {
    let packed = file_of(&[]);
    Trace::open(path).expect("a trace").pack(packed.as_file()).expect("room for it");
    let [plain, packed] = [path, packed.path()].map(|path| fs::read(path).expect("a file"));
    [packed, forge::lanes_to_bytes(&forge::chunks_of(&plain))]
}
