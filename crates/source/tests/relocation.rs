use std::fs;

use cltape_format::includes::{Directive, IncludedFile, Includes};
use cltape_source::{InvalidUnit, Unit};

/// Each directive is `(within, start, end, file)`.
fn unit(source: &str, files: &[&str], directives: &[(Option<u32>, u32, u32, u32)]) -> Unit {
    let file = |text: &&str| IncludedFile {
        path: "../escape.h".into(),
        contents: text.as_bytes().to_vec().into(),
    };
    let directive = |&(within, start, end, file)| Directive { within, start, end, file };
    let includes = Includes {
        files: files.iter().map(file).collect(),
        directives: directives.iter().map(directive).collect(),
        gaps: Vec::new(),
    };
    Unit { source: source.into(), includes, ..Unit::default() }
}

#[test]
fn directives_name_generated_files_and_lines_stay_put() {
    let directives = [(Some(0), 0, 12, 1), (None, 2, 16, 0)];
    let unit = unit("a\n#include \\\nM() // c\nb", &["#include <x>\n", "x"], &directives);
    let relocated = unit.relocate().unwrap();
    assert_eq!(relocated.source, b"a\n#include \"cltape-include-0.h\"\n // c\nb");

    let folder = tempfile::tempdir().unwrap();
    relocated.write_files(folder.path()).unwrap();
    let read = |name| fs::read_to_string(folder.path().join(name)).unwrap();
    assert_eq!(read("cltape-include-0.h"), "#include \"cltape-include-1.h\"\n");
    assert_eq!(read("cltape-include-1.h"), "x");
    assert!(relocated.write_files(folder.path()).is_err(), "nothing is overwritten");
}

#[test]
fn a_forced_include_goes_before_line_one() {
    let relocated = unit("\u{FEFF}a", &[""], &[(None, 0, 0, 0)]).relocate().unwrap();
    assert_eq!(relocated.source, b"#include \"cltape-include-0.h\"\n#line 1\na");
}

#[test]
fn directives_that_do_not_fit_are_refused() {
    let error = |directives: &[_]| unit("0123456789", &["ab"], directives).relocate().unwrap_err();
    assert_eq!(error(&[(None, 0, 1, 1)]), InvalidUnit::NoSuchFile(1));
    assert_eq!(error(&[(Some(u32::MAX), 0, 1, 0)]), InvalidUnit::NoSuchFile(u32::MAX));
    let misplaced: [&[_]; 5] = [
        &[(None, 5, 11, 0)],
        &[(None, 5, 4, 0)],
        &[(None, u32::MAX, u32::MAX, 0)],
        &[(Some(0), 0, 0, 0)],
        &[(None, 0, 5, 0), (None, 4, 8, 0)],
    ];
    for directives in misplaced {
        assert!(matches!(error(directives), InvalidUnit::Misplaced { .. }), "{directives:?}");
    }
}

#[test]
fn a_disk_include_in_a_named_header_is_a_gap() {
    let headers =
        [("lib/a.h", "#include \"b.h\"\n#include <lib/b.h>"), ("lib/b.h", "\n#include <c>")];
    let named_headers = headers.map(|(name, text)| (name.into(), text.into())).into();
    let gaps = Unit { named_headers, ..Unit::default() }.gaps();
    assert_eq!(gaps, ["lib/b.h:2: files that a named header includes are not recorded"]);
}
